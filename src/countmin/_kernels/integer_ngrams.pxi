# Hashes the n-grams of 64-bit integers without writing them out.
#
# All such tuples of one length have their headers and values in the same places. So each word that
# the hash would load is the same mix of two neighbouring tokens, and vectors can take many at once.

from countmin._keys.encoding cimport INTEGER_KEY, ITEM_HEADER, TUPLE_KEY, kind_seed
from countmin.cmsketch_core cimport murmur_absorb, murmur_products, murmur_step

cdef enum:
    INTEGER_ITEM = ITEM_HEADER + 8
    NGRAM_TILE = 1024  # n-grams whose states stay in the nearest cache

cdef struct States:
    uint64_t firsts[NGRAM_TILE]
    uint64_t seconds[NGRAM_TILE]

# How to make the word at one offset of a tuple.
cdef struct WordRecipe:
    size_t token  # the first that it has bytes of
    uint64_t left, right  # shifts of that token, of which one is 0
    uint64_t next_left  # the shift of the next token, or 0 if it has no bytes of that
    uint64_t headers
    uint64_t mask  # of the bytes that lie within the tuple


cdef inline WordRecipe recipe_at(size_t offset, size_t size) noexcept nogil:
    cdef uint64_t header = <uint64_t>INTEGER_KEY | 8 << 8
    cdef size_t place = offset % INTEGER_ITEM, rest = INTEGER_ITEM - place
    cdef size_t within = size - min(offset, size)
    cdef WordRecipe recipe
    recipe.token, recipe.left, recipe.right = offset // INTEGER_ITEM, 0, 0
    if place <= ITEM_HEADER:
        recipe.left, recipe.headers = 8 * (ITEM_HEADER - place), header >> 8 * place
    else:
        recipe.right, recipe.headers = 8 * (place - ITEM_HEADER), header << 8 * rest
    recipe.next_left = 8 * (rest + ITEM_HEADER) if rest + ITEM_HEADER < 8 else 0
    recipe.mask = (1ULL << 8 * within) - 1 if within < 8 else ~0ULL
    return recipe


cdef inline uint64_t word_of(WordRecipe recipe, const uint64_t* tokens) noexcept nogil:
    cdef uint64_t word = tokens[recipe.token] << recipe.left >> recipe.right | recipe.headers
    cdef uint64_t has_next = 0 - <uint64_t>(recipe.next_left > 0)  # a mask
    return word | tokens[recipe.token + 1] << recipe.next_left & has_next


cdef inline void take_words(WordRecipe first, WordRecipe second, bint may_span,
                            const uint64_t* tokens, size_t n, States* states) noexcept nogil:
    # For a word with only one token, the left shift and the headers go into the hash's products.
    cdef Pair factors = murmur_products(1ULL << first.left, 1ULL << second.left)
    cdef Pair headers = murmur_products(first.headers, second.headers)
    cdef Pair state, products
    cdef size_t i
    for i in range(n):
        if may_span:
            products = murmur_products(word_of(first, tokens + i), word_of(second, tokens + i))
        else:
            products.first = (tokens[i + first.token] >> first.right) * factors.first
            products.second = (tokens[i + second.token] >> second.right) * factors.second
            products = Pair(products.first + headers.first, products.second + headers.second)
        state = murmur_step(Pair(states.firsts[i], states.seconds[i]), products)
        states.firsts[i], states.seconds[i] = state.first, state.second


cdef void hash_integer_ngrams(const uint64_t* words, size_t n, size_t width, uint64_t seed,
                              uint64_t* hashes) noexcept nogil:
    """Hash n tuples of `width` consecutive int64, where `width` is at most BLOCK."""
    cdef uint64_t[NGRAM_TILE + BLOCK + 2] tokens
    cdef States states
    cdef size_t i, offset, step, size = width * INTEGER_ITEM
    cdef WordRecipe first, second
    cdef Pair tail
    while (step := min(n, <size_t>NGRAM_TILE)):
        memcpy(tokens, words, 8 * (step + width - 1))
        for i in range(3):  # which the last words read, and mask
            tokens[step + width - 1 + i] = 0
        for i in range(step):
            states.firsts[i] = states.seconds[i] = kind_seed(seed, TUPLE_KEY)
        for offset in range(0, size - size % 16, 16):
            first, second = recipe_at(offset, size), recipe_at(offset + 8, size)
            if first.next_left or second.next_left:  # each call is compiled for its own case
                take_words(first, second, True, tokens, step, &states)
            else:
                take_words(first, second, False, tokens, step, &states)
        first, second = recipe_at(size - size % 16, size), recipe_at(size - size % 16 + 8, size)
        for i in range(step):
            tail = Pair(word_of(first, &tokens[i]) & first.mask,
                        word_of(second, &tokens[i]) & second.mask)
            hashes[i] = murmur_finish(
                murmur_absorb(Pair(states.firsts[i], states.seconds[i]), tail, size))
        words, hashes, n = words + step, hashes + step, n - step
