"""Source files and users' files become datasets: labelling, splitting, auditing, writing and publishing."""
