"""Fail unless the wheel holds exactly the package's tracked files, its licence and the `ambi` command."""

import subprocess
import sys
import zipfile

with zipfile.ZipFile(sys.argv[1]) as wheel:
    metadata = {name.partition("/")[2]: wheel.read(name) for name in wheel.namelist() if ".dist-info/" in name}
    packed = {name for name in wheel.namelist() if ".dist-info/" not in name}
tracked = set(subprocess.check_output(["git", "ls-files", "ambiguity_nlu"], text=True).splitlines())

if packed != tracked:
    sys.exit(f"Missing from the wheel: {sorted(tracked - packed)}. Not tracked, but in it: {sorted(packed - tracked)}.")
if "licenses/LICENSE" not in metadata or b"ambi = " not in metadata["entry_points.txt"]:
    sys.exit("The wheel lacks its licence or the ambi command.")
print(f"{sys.argv[1]} holds the package's {len(packed)} files.")
