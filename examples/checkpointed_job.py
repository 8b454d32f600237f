"""Counts the lines of several files, one process for each, and can be killed at any moment.

    python checkpointed_job.py CHECKPOINT_FOLDER FILE...

Each shard's sketch and its offset in the file are saved together, atomically. So a second run
resumes where the counts end: it skips nothing and counts nothing twice.
"""

import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import countmin

BYTES_PER_CHECKPOINT = 1 << 18


def count_shard(source, checkpoint):
    sketch = countmin.load(checkpoint) if checkpoint.exists() else countmin.TopK(5)
    with open(source, "rb") as file:
        file.seek(sketch.metadata.get("offset", 0))
        while lines := file.readlines(BYTES_PER_CHECKPOINT):
            sketch.update([line.rstrip(b"\r\n") for line in lines])
            sketch.save(checkpoint, metadata={"offset": file.tell()})
    return sketch


def main(folder, *sources):
    checkpoints = [Path(folder, f"shard-{number}.cms") for number in range(len(sources))]
    with ProcessPoolExecutor(2) as pool:
        merged = sum(pool.map(count_shard, sources, checkpoints))
    print(merged.total(), "lines")
    for line, count in merged.most_common():
        print(count, line)


if __name__ == "__main__":
    main(*sys.argv[1:])
