"""What save() does to files, links, pipes and descriptors."""

import errno
import os
import re
import signal
import stat
import sys

import pytest
from helpers import python

import countmin
from countmin import CountMinSketch

posix_only = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX files")


def test_a_full_disk_leaves_the_old_file_whole(tmp_path, monkeypatch):
    path = tmp_path / "sketch.cms"
    CountMinSketch(["old"]).save(path)

    def full(_descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match=r"No space.*sketch\.cms"):
        CountMinSketch(["new"]).save(path)
    assert countmin.load(path)["old"] == 1
    assert os.listdir(tmp_path) == ["sketch.cms"]


@posix_only
@pytest.mark.parametrize("room", [0, 30, 5000, 19_100])
def test_a_write_that_the_system_cuts_short_leaves_the_old_file_whole(tmp_path, room):
    path = tmp_path / "sketch.cms"
    CountMinSketch(["old"]).save(path)
    program = f"""if True:
        import countmin, resource, sys
        resource.setrlimit(resource.RLIMIT_FSIZE, ({room}, {room}))
        countmin.CountMinSketch(["new"]).save(sys.argv[1])
    """
    assert re.search(r"OSError.*sketch\.cms", python("-c", program, path, check=False).stderr)
    assert countmin.load(path) == CountMinSketch(["old"])
    assert os.listdir(tmp_path) == ["sketch.cms"]


def test_a_crash_leaves_the_old_file_whole(tmp_path):
    path = tmp_path / "sketch.cms"
    CountMinSketch(["old"]).save(path)
    program = "import countmin, os, sys; os.fsync = lambda _: os._exit(9); "
    program += "countmin.CountMinSketch(['new']).save(sys.argv[1])"
    assert python("-c", program, path, check=False).returncode == 9
    assert countmin.load(path)["old"] == 1


@posix_only
def test_a_kill_in_the_middle_of_a_write_leaves_the_old_file_whole(tmp_path):
    path = tmp_path / "sketch.cms"
    CountMinSketch(["old"]).save(path)
    program = """if True:
        import countmin, resource, signal, sys
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_FSIZE, (9000, 9000))
        signal.signal(signal.SIGXFSZ, signal.SIG_DFL)  # the system kills it at that byte
        countmin.CountMinSketch(["new"]).save(sys.argv[1])
    """
    assert python("-c", program, path, check=False).returncode == -signal.SIGXFSZ
    assert [half.stat().st_size for half in tmp_path.glob(".countmin-*.tmp")] == [9000]
    assert countmin.load(path) == CountMinSketch(["old"])


@posix_only
def test_save_keeps_permissions_links_and_pipes(tmp_path):
    target, link, pipe = tmp_path / "target", tmp_path / "link", tmp_path / "pipe"
    target.touch(0o600)
    link.symlink_to(target)
    sketch = CountMinSketch(["a"], width=5)
    sketch.save(link)
    assert link.is_symlink()
    assert (stat.S_IMODE(target.stat().st_mode), countmin.load(target)) == (0o600, sketch)
    os.mkfifo(pipe)
    with open(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        sketch.save(pipe)
        assert reader.read() == sketch.to_bytes()
