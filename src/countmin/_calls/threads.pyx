"""update(threads=n).

Threads that share a table spend their time passing its cache lines around, even at 40 MiB. So the
input goes in rounds, each cut into consecutive shares. The calling thread counts the first share
into the sketch (or, if that is large, into a narrower blank one), and each other thread its own
into a blank one. Those are merged in order, up to the first fault, so what was counted is always a
prefix of the input.
"""

cimport cython
from libc.stdint cimport uint64_t

from countmin._blocks.column cimport ABSENT, holds_objects
from countmin._engine.engine cimport PLAIN
from countmin.cmsketch_core cimport Table, table_cells

cdef enum:
    LEAST_SHARE = 1 << 15  # keys that repay waking a thread
    SHARE_IN_MEMORY = 1 << 23
    SHARE_OF_STREAM = 1 << 19  # smaller, since a round keeps its chunks alive
    PIECES_PER_SHARE = 64  # and some chunks are converted copies


@cython.final
cdef class Share:
    cdef Engine engine
    cdef list pieces
    cdef uint64_t unreserved
    cdef Py_ssize_t done
    cdef object failure

    def count(self):
        cdef Piece piece
        try:
            for piece in self.pieces:
                try:
                    piece.work(self.engine, True)
                finally:
                    self.done += piece.run.done
        except BaseException as error:
            self.failure = error


@cython.final
cdef class Team:
    def __cinit__(self, Engine engine not None, size_t threads, bint in_memory):
        self.engine = engine
        self.threads = threads
        # A share must also repay clearing and merging a table.
        self.least_share = max(<size_t>LEAST_SHARE, table_cells(&engine.whole) // 16)
        self.round_keys = threads * max(
            <Py_ssize_t>(SHARE_IN_MEMORY if in_memory else SHARE_OF_STREAM), 4 * self.least_share)
        self.pieces = []

    cdef Py_ssize_t room(self) noexcept:
        """How many more keys this round takes."""
        return self.round_keys - self.gathered

    cdef int assign(self, Piece piece) except -1:
        self.pieces.append(piece)
        self.gathered += piece.run.keys.length
        if not self.room() or <size_t>len(self.pieces) >= PIECES_PER_SHARE * self.threads:
            self.finish_round()
        return 0

    cdef int finish_round(self) except -1:
        cdef Share share
        if not self.pieces:
            return 0
        cdef uint64_t* reserved = (<Piece>self.pieces[0]).run.reserved
        shares = cut(self)
        if len(shares) > 1 and self.pool is None:
            from concurrent.futures import ThreadPoolExecutor  # slow to import, and seldom needed

            self.pool = ThreadPoolExecutor(self.threads - 1, "countmin")
        futures = [None] + [self.pool.submit(share.count) for share in shares[1:]]
        for share, future in zip(shares, futures):
            if future is None:
                share.count()
            else:
                future.result()
            if share.engine is not self.engine:
                self.engine.merge_in(share.engine, reserved)
            self.counted += share.done
            if share.failure is not None:
                raise share.failure
        return 0

    cdef int disband(self) except -1:
        if self.pool is not None:
            self.pool.shutdown()
        return 0


cdef bint suits_narrow_tables(Engine engine, list pieces, Py_ssize_t share) except -1:
    """Whether all threads should count into uint32 tables, which crowd the cache half as much."""
    cdef const Table* table = &engine.whole
    for piece in pieces:
        if (<Piece>piece).run.counts.layout != ABSENT:
            return False
    return (
        engine.species == PLAIN
        and table.waits_on_memory
        and table.cell_bytes == 8
        and not table.conservative
        and table_cells(table) // 4 <= <size_t>share < 1 << 31  # repays a merge, and cannot cap
    )


cdef Engine narrow_blank(Engine engine):
    blank = Engine()
    blank._setup(engine.width, engine.depth, engine.seed, dtype="uint32", conservative=False)
    return blank


cdef list cut(Team team):
    """Empty the round into equal shares."""
    cdef Py_ssize_t left = team.gathered, wanted
    cdef Py_ssize_t n = max(1, min(<Py_ssize_t>team.threads, left // team.least_share))
    cdef list pieces = team.pieces[::-1], shares = []
    cdef Share share
    cdef Piece piece
    team.pieces, team.gathered = [], 0
    for piece in pieces:
        if holds_objects(&piece.run.keys):  # these need the GIL, or their list's lock
            n = 1
    cdef bint narrow = n > 1 and suits_narrow_tables(team.engine, pieces, left // n)
    while n:
        share = Share()
        if narrow:
            share.engine = narrow_blank(team.engine)
        else:
            share.engine = team.engine._blank() if shares else team.engine
        share.pieces = []
        wanted = left // n
        left -= wanted
        n -= 1
        while wanted:
            piece = pieces.pop()
            if piece.run.keys.length > wanted:
                pieces.append(piece)
                piece = piece.split(wanted)
            if share.engine is not team.engine:
                piece.run.reserved = &share.unreserved
            share.pieces.append(piece)
            wanted -= piece.run.keys.length
        shares.append(share)
    return shares
