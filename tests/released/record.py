"""Writes library.txt and commands.txt from the release that Python imports.

With a built checkout of the release in DIR:

    PYTHONPATH=DIR .venv/bin/python tests/released/record.py
"""

from pathlib import Path

if __name__ == "__main__":
    for name in ("library", "commands"):
        lines = __import__(name).describe()
        Path(__file__).with_name(f"{name}.txt").write_text("".join(f"{line}\n" for line in lines))
