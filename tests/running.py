"""Runs the command, for its tests."""

import contextlib
import io
import os
import re
import signal
import subprocess
import sys
import time

import pytest
from helpers import ROOT, python

from countmin._cli import commands

INPUTS = ROOT / "tests/inputs"
LOG = "/a\n/é\n/a\n/c d\n/a\n/é\n".encode()
TOP = "3\t/a\n2\t/é\n1\t/c d\n"
posix_only = pytest.mark.skipif(sys.platform == "win32", reason="needs signals and terminals")


def needs(*libraries):
    for library in ("rich", *libraries):
        pytest.importorskip(library, reason="needs the cli extra")


def write(name, data):
    with open(name, "wb") as file:
        file.write(data)
    return name


def run(*arguments, stdin=None, status=0, **environment):
    """Its output and its messages. It gets a process of its own only if it needs one."""
    if stdin is not None or environment:
        done = python(
            "-m", "countmin", *arguments,
            input=stdin or b"", encoding=None, check=False, environment=environment,
        )  # fmt: skip
        code, output, messages = done.returncode, done.stdout, done.stderr.decode(errors="replace")
    else:
        out, errors = io.TextIOWrapper(io.BytesIO()), io.StringIO()
        with contextlib.redirect_stdout(out), contextlib.redirect_stderr(errors):
            code = commands.run(list(map(str, arguments)))
        output, messages = out.buffer.getvalue(), errors.getvalue()
    assert code == status, messages
    return output.decode(), messages.replace("\r\n", "\n").replace(f"{INPUTS}{os.sep}", "")


def refusal(*arguments, status=1, **options):
    output, message = run(*arguments, status=status, **options)
    assert (output, message.count("\n")) == ("", 1)
    assert not [name for name in os.listdir() if name == "out" or name.endswith(".tmp")]
    return message


def said(*messages):
    return "".join(f"countmin: {message}\n" for message in messages)


@contextlib.contextmanager
def started(*arguments, columns=80, **streams):
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    terminal = {
        "TERM": "xterm",
        "PYTHONIOENCODING": "utf-8",
        "COLUMNS": str(columns),
        "LINES": "24",
    }
    with subprocess.Popen(
        [sys.executable, "-m", "countmin", *arguments],
        **pipes | streams,
        bufsize=0,
        env={**os.environ, **terminal},
        # A job started in the background inherits an ignored SIGINT.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.default_int_handler),
    ) as process:
        try:
            yield process
        finally:
            process.kill()


class Terminal:
    """Keeps what a process writes to it."""

    def __init__(self):
        self.screen, self.device = os.openpty()
        os.set_blocking(self.screen, False)
        self.streams = {"stdout": self.device, "stderr": self.device}
        self.shown = b""

    def __enter__(self):
        return self

    def __exit__(self, *_):
        os.close(self.screen)
        os.close(self.device)

    def text(self):
        """Less colours and movements of the cursor, but with any other escape."""
        with contextlib.suppress(OSError):
            while more := os.read(self.screen, 1 << 16):
                self.shown += more
        return re.sub(r"\x1b\[[0-9;?]*[mAKlh]", "", self.shown.decode(errors="ignore"))

    def wait_for(self, pattern):
        deadline = time.monotonic() + 60
        while not re.search(pattern, self.text()):
            assert time.monotonic() < deadline, self.text()
            time.sleep(0.02)

    def last_text(self, process):
        while process.poll() is None:
            self.text()
            time.sleep(0.02)
        return self.text()
