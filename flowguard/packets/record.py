"""The packet record: all that the meter needs from a frame, so that the frame can be let go."""

from flowguard.compiled import record

SECOND = 1_000_000  # all times are microseconds since 1970

ICMP, TCP, UDP, GRE, ICMPV6, SCTP = 1, 6, 17, 47, 58, 132
FIN, SYN, RST, PSH, ACK, URG = 1, 2, 4, 8, 16, 32
NO_WINDOW_SCALE = 255

# A fragment's kind is bits for what it tells. A first one too short for TCP's flags leaves them to the second.
WHOLE, LATER_FRAGMENT, HAS_PORTS, HAS_FLAGS = 0, 1, 2, 4
FIRST_FRAGMENT = LATER_FRAGMENT | HAS_PORTS | HAS_FLAGS

# What the start of the payload shows.
(
    NO_MESSAGE,
    DNS_QUERY,
    DNS_RARE_QUERY,
    HTTP_REQUEST,
    HTTP_UNFINISHED_REQUEST,
    ERROR_REPLY,
    LOGIN_REFUSED,
    HTTP_REPLY,
    LOGIN_ACCEPTED,
    FTP_GUEST,
    FTP_ADMINISTRATOR,
    FTP_TRANSFER,
    LOGIN_GREETING,
    TLS_HANDSHAKE,
) = range(14)

# An address is two big-endian halves of an IPv6 address; IPv4 is mapped into ::ffff:0:0/96.
ADDRESS = ("i8", 2)
IPV4_MAPPED = 0xFFFF << 32

PACKET = record(
    time="i8",
    src=ADDRESS,
    dst=ADDRESS,
    key="i8",  # a hash of the flow's identity, the same in both directions
    datagram="i8",  # for a fragment, a hash of what it shares with the other fragments
    digest="i4",  # a hash of what stays the same when a mirror port copies the packet
    count="i4",  # above 1 where fragments that came early are counted with this packet
    length="i4",  # IP-layer bytes, from the header and not from the capture
    payload="i4",
    seq="i4",
    ack="i4",
    src_port="u2",  # for ICMP, the type
    dst_port="u2",  # for ICMP, the type that answers or is answered; the code if there is none
    window="u2",
    vlan=("u2", 2),  # the outer two tags; 0 for none
    domain="u2",  # a hash of the last two labels of a DNS query's name
    head_length="u2",  # of an HTTP reply: what comes before its body
    proto="u1",
    flags="u1",
    ttl="u1",
    window_scale="u1",
    fragment="u1",
    ascending="?",  # which of the two directions it takes in its flow
    message="u1",
    name_hash="u1",  # of the DNS name or HTTP path
    name_length="u1",
    name_switches="u1",  # how often a DNS name changes between letters, digits and other bytes
)
