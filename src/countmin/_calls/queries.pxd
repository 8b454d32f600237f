from countmin._engine.engine cimport Engine
from countmin._engine.noise cimport Noise

cdef object query_many(Engine engine, object keys, Noise* noise, object dtype)
