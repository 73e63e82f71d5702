from contextvars import copy_context

import polars as pl
import pytest

from ambiguity_nlu.errors import BadInput
from ambiguity_nlu.progress import COMMAND
from ambiguity_nlu.reports import page

HOSTILE = "<script>alert(1)</script> {{ 7*7 }} 100% $x^$"


def sections(charts=1):
    blocks = [HOSTILE, page.Caution(HOSTILE), pl.DataFrame({HOSTILE: [HOSTILE, None], "n": [0.25, float("nan")]})]
    for _ in range(charts):
        with page.figure(2, 1.5) as figure:
            figure.subplots().bar([HOSTILE[-6:]], [1])
        blocks.append(page.Chart("../bars", figure, HOSTILE, HOSTILE))
    return [page.Section(HOSTILE, blocks)]


def test_a_page_is_self_contained_and_users_text_stays_text(tmp_path):
    running = copy_context()
    running.run(COMMAND.set, HOSTILE)
    (path,) = running.run(page.write, tmp_path / "new" / "r.html", HOSTILE, sections(), [HOSTILE], [HOSTILE])
    html = path.read_text()
    assert "<script" not in html
    assert html.count("&lt;script&gt;alert(1)&lt;/script&gt; {{ 7*7 }} 100% $x^$") == 14
    assert html.count("src=") == html.count('src="data:image/png;base64,') == 1
    assert ">0.250<" in html
    assert html.index('class="finding"') < html.index("<nav>")


def test_figures_save_alone(tmp_path):
    written = page.write(tmp_path / "r.png", "t", sections(2))
    assert sorted(written) == sorted(tmp_path.iterdir())
    assert [path.read_bytes()[1:4] for path in written] == [b"PNG", b"PNG"]
    (pdf,) = page.write(tmp_path / "r.pdf", "t", sections(2))
    assert b"/Count 2" in pdf.read_bytes()


def test_a_saved_figure_has_room_for_its_caption(tmp_path):
    def height(caption):
        with page.figure(4, 2) as figure:
            figure.subplots().plot([1, 2])
        page.write(tmp_path / "r.png", "t", [page.Section("s", [page.Chart("c", figure, "A title", caption)])])
        return int.from_bytes((tmp_path / "r.png").read_bytes()[20:24])

    assert height("Many words. " * 30) > height("One line.") + 50


def test_unusable_names_are_refused(tmp_path):
    with pytest.raises(BadInput, match=r"\.html, \.png or \.pdf"):
        page.write(tmp_path / "r.txt", "t", [])
    with pytest.raises(BadInput, match="no figure"):
        page.write(tmp_path / "r.png", "t", sections(0))
