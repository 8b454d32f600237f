"""Draws docs/live.png: `countmin top --window` on a made-up log, as tmux shows it."""

import random
import shlex
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import matplotlib
from PIL import Image, ImageDraw, ImageFont
from rich.console import Console
from rich.text import Text

COLUMNS, ROWS, SECONDS = 84, 11, 12
OPTIONS = "top --field 1,7,9 --window 10s -n 7"
FONTS = Path(matplotlib.get_data_path(), "fonts/ttf")
PICTURE = Path(__file__).parent.parent / "docs/live.png"


def write_log():
    """Ordinary visitors, and one client that guesses passwords."""
    chance = random.Random(1)
    pages = ["/", "/cart", "/search", "/api/prices", "/static/app.js", "/help"]
    while True:
        for _ in range(120):
            client = f"198.51.100.{int(chance.paretovariate(0.5)) * 37 % 251}"
            page, status = chance.choices(pages, [9, 5, 4, 3, 2, 1])[0], 200
            if chance.random() < 0.3:
                client, page, status = "203.0.113.7", "/login", 401
            print(f'{client} - - [date zone] "GET {page} HTTP/1.1" {status} 512', flush=True)
        time.sleep(0.1)


def capture():
    python = shlex.quote(sys.executable)
    command = f"{python} {shlex.quote(__file__)} log | {python} -m countmin {OPTIONS}"
    with tempfile.TemporaryDirectory() as folder:
        tmux = ["tmux", "-u", "-S", f"{folder}/socket"]
        subprocess.run([*tmux, "new", "-d", f"-x{COLUMNS}", f"-y{ROWS}", command], check=True)
        try:
            time.sleep(SECONDS)
            return subprocess.check_output([*tmux, "capture-pane", "-ep"], encoding="utf-8")
        finally:
            subprocess.run([*tmux, "kill-server"], check=True)


def draw(screen):
    lines = Text.from_ansi(f"$ tail -f access.log | countmin {OPTIONS}\n{screen.rstrip()}").split()
    fonts = [ImageFont.truetype(FONTS / f"DejaVuSansMono{face}.ttf", 24) for face in ("", "-Bold")]
    width, height, margin = fonts[0].getlength("0"), 34, 24
    size = round(COLUMNS * width) + 2 * margin, len(lines) * height + 2 * margin
    picture = Image.new("RGB", size, "#1b1f24")
    pen, console = ImageDraw.Draw(picture), Console()
    for row, line in enumerate(lines):
        for column, character in enumerate(line.plain):
            style = line.get_style_at_offset(console, column)
            hue = {3: "#e5c07b", 6: "#56b6c2"}.get(style.color and style.color.number, "#e6e6e6")
            place = margin + column * width, margin + row * height
            pen.text(place, character, "#8b949e" if style.dim else hue, fonts[bool(style.bold)])
    picture.quantize(64).save(PICTURE, optimize=True)


if __name__ == "__main__":
    write_log() if sys.argv[1:] == ["log"] else draw(capture())
