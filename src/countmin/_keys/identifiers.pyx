"""UUIDs, and IP addresses, networks and interfaces, as keys: a tag and a number."""

from cpython.long cimport PyLong_Check
from libc.stdint cimport uint8_t, uint32_t, uint64_t
from libc.string cimport memcpy

from countmin._keys.encoding cimport (
    AS_TAGGED, IPV4_ADDRESS_TAG, IPV4_INTERFACE_TAG, IPV4_NETWORK_TAG, IPV6_ADDRESS_TAG,
    IPV6_INTERFACE_TAG, IPV6_NETWORK_TAG, TUPLE_KEY, UUID_TAG, Tag,
)
from countmin._keys.writer cimport append, is_a, make_room
from countmin._support.buffer cimport Buffer
from countmin._support.shims cimport digit_count, digits_of

import ipaddress
import uuid

uuid_type, ipv4_type, ipv6_type = uuid.UUID, ipaddress.IPv4Address, ipaddress.IPv6Address

cdef object ipv4_network = ipaddress.IPv4Network, ipv6_network = ipaddress.IPv6Network
cdef object ipv4_interface = ipaddress.IPv4Interface, ipv6_interface = ipaddress.IPv6Interface


cdef inline int append_number(Buffer* out, Tag tag, object number, size_t size) except -1:
    """The tag, and an int in 4 or 16 bytes."""
    cdef uint64_t[5] digits = [0, 0, 0, 0, 0]
    cdef Py_ssize_t i, count = digit_count(number) if PyLong_Check(number) else -1
    cdef const uint32_t* source = digits_of(number) if count > 0 else NULL
    for i in range(5):
        digits[i] = source[i] if i < count else 0
    cdef uint64_t low = digits[0] | digits[1] << 30 | digits[2] << 60
    cdef uint64_t high = digits[2] >> 4 | digits[3] << 26 | digits[4] << 56
    if not 0 <= count <= 5 or digits[4] >> 8 or (size == 4 and high | low >> 32):
        raise ValueError(f"a UUID or an address does not hold a number of {8 * size} bits")
    cdef uint8_t* room = make_room(out, 17)
    room[0] = <uint8_t>tag
    memcpy(room + 1, &low, 8)
    memcpy(room + 9, &high, 8)
    out.size += 1 + size
    return 0


cdef inline int append_address(Buffer* out, Tag tag, object address, size_t size,
                               object network) except -1:
    # int(address) and its properties would run Python code, and take several times as long.
    cdef uint8_t prefix
    cdef bytes zone
    append_number(out, tag, address._ip, size)
    if network is not None:
        prefix = network._prefixlen
        append(out, &prefix, 1)
    if size == 16 and (scope := getattr(address, "_scope_id", None)) is not None:
        zone = str.encode(scope, "utf-8", "surrogatepass")
        append(out, <const char*>zone, len(zone))
    return 0


cdef int append_identifier(Writer* writer, object item, Written* written) except -1:
    """False if the item is none of these."""
    cdef Buffer* out = &writer.bytes
    if type(item) is ipv4_type:
        append_address(out, IPV4_ADDRESS_TAG, item, 4, None)
    elif is_a(item, uuid_type):
        append_number(out, UUID_TAG, item.int, 16)
    elif is_a(item, ipv6_interface):  # an interface is an address too
        append_address(out, IPV6_INTERFACE_TAG, item, 16, item.network)
    elif is_a(item, ipv6_type):
        append_address(out, IPV6_ADDRESS_TAG, item, 16, None)
    elif is_a(item, ipv4_interface):
        append_address(out, IPV4_INTERFACE_TAG, item, 4, item.network)
    elif is_a(item, ipv4_type):
        append_address(out, IPV4_ADDRESS_TAG, item, 4, None)
    elif is_a(item, ipv4_network):
        append_address(out, IPV4_NETWORK_TAG, item.network_address, 4, item)
    elif is_a(item, ipv6_network):
        append_address(out, IPV6_NETWORK_TAG, item.network_address, 16, item)
    else:
        return False
    written.kind, written.form = TUPLE_KEY, AS_TAGGED
    return True
