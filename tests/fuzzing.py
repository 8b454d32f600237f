"""What must hold of the stored form, whatever bytes are read. Run as a script, it fuzzes."""

import contextlib
import struct
import sys
import warnings

import model

from countmin import CountMinSketch, SketchFormatError, TopK, WindowedSketch


def repaired(data):
    """With the size and the checksum made right, so that the parser proper is reached."""
    body = data[:-4].ljust(25, b"\0")
    return model.sealed(body[:16] + struct.pack("<Q", len(body) + 4) + body[24:])


def stored(data):
    """It is refused, or it is a sketch that keeps every promise. Returns whether it loaded."""
    data = repaired(data)
    cls = {2: TopK, 3: WindowedSketch}.get(data[24], CountMinSketch)
    options = {"clock": None} if cls is WindowedSketch else {}
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        try:
            sketch = cls.from_bytes(data, **options)
        except SketchFormatError:
            return False
        check_sound(sketch)
        again = cls.from_bytes(sketch.to_bytes(sketch.metadata), **options)
        assert (again, again.metadata) == (sketch, sketch.metadata)
        for change in (add_some, add_itself, age, resize):
            with contextlib.suppress(OverflowError):
                change(sketch)
            check_sound(sketch)
            assert cls.from_bytes(sketch.to_bytes(), **options) == sketch
    return True


def check_sound(sketch):
    lower, upper = sketch.bounds("a")
    assert 0 <= lower <= upper <= sketch.total()
    assert sketch.packed or sketch.table.max() <= sketch.total()
    if getattr(sketch, "capacity", 0):
        assert sketch.cutoff <= sketch.total()
        for hot in sketch.ranking(sys.maxsize - 1):
            assert hot.lower <= hot.estimate <= sketch.total()
            # Another platform's long double comes back rounded to this one's.
            assert sketch[hot.key] == hot.estimate or "longdouble" in repr(hot.key)


def add_some(sketch):
    if isinstance(sketch, WindowedSketch) and sketch.now is None:
        sketch.advance(0)
    keys = [*range(50), "a long key, which is kept by its bytes"]
    sketch.update(keys)
    assert sketch.estimate_many(keys, dtype="uint64").all()


def add_itself(sketch):
    sketch.merge(sketch)


def resize(sketch):
    keys = range(50)
    for width in (sketch.width // 2 + 1, 1, 7):
        resized = sketch.resized(width, max(1, sketch.depth - 1))
        check_sound(resized)
        assert (resized.estimate_many(keys, "uint64") >= sketch.estimate_many(keys, "uint64")).all()
        assert type(sketch).from_bytes(resized.to_bytes(), None) == resized


def age(sketch):
    if isinstance(sketch, WindowedSketch):
        assert sketch.snapshot().total() == sketch.total()
        assert sketch.span > 0
        sketch.advance(min((sketch.now or 0) + sketch.window / 2, 8e9))
    else:
        sketch.decay(0.3)


TARGETS = {"stored": stored}

if __name__ == "__main__":
    import atheris

    for name in (
        "_storage.format",
        "_storage.reader",
        "_storage.metadata",
        "_engine.parameters",
        "_keys.decoding",
        "_sketches.window",
        "_sketches.base",
    ):
        for value in vars(sys.modules[f"countmin.{name}"]).values():
            if getattr(value, "__module__", "") == f"countmin.{name}":
                for function in vars(value).values() if isinstance(value, type) else [value]:
                    if hasattr(function, "__code__"):
                        atheris.instrument_func(function)
    atheris.Setup([sys.argv[0], *sys.argv[2:]], TARGETS[sys.argv[1]])
    atheris.Fuzz()
