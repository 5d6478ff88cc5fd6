"""The names of the layers that a frame is decoded through.

A layer is an ethertype, LINK plus a link type of tcpdump.org, a header that has no such number, or an ending.
"""

IPV4, ARP, IPV6 = 0x0800, 0x0806, 0x86DD
VLAN, SERVICE_VLAN, OLD_SERVICE_VLAN, OTHER_OLD_SERVICE_VLAN = 0x8100, 0x88A8, 0x9100, 0x9200
MPLS, MPLS_MULTICAST, PPPOE_SESSION, PPTP = 0x8847, 0x8848, 0x8864, 0x880B
BRIDGED, BACKBONE_BRIDGE, PORT_EXTENDER, VN_TAG, MACSEC = 0x6558, 0x88E7, 0x893F, 0x8926, 0x88E5
CISCO_METADATA, CISCO_TIMESTAMP, ERSPAN_II, ERSPAN_III = 0x8909, 0x8988, 0x88BE, 0x22EB
CDP, OSI = 0x2000, 0xFEFE
LONGEST_802_3_LENGTH = 1500  # a larger value in that field is an ethertype

LINK = 0x10000
BSD_LOOPBACK, OPENBSD_LOOPBACK = LINK + 0, LINK + 108
ETHERNET = LINK + 1
PPP, PPP_HDLC, PPP_OVER_ETHERNET, PPP_WITH_DIRECTION = LINK + 9, LINK + 50, LINK + 51, LINK + 204
RAW_IP, DLT_RAW, OPENBSD_DLT_RAW, RAW_IPV4, RAW_IPV6 = LINK + 101, LINK + 12, LINK + 14, LINK + 228, LINK + 229
CISCO_HDLC, FRAME_RELAY = LINK + 104, LINK + 107
WIFI, PRISM, RADIOTAP, AVS, PPI = LINK + 105, LINK + 119, LINK + 127, LINK + 163, LINK + 192
LINUX_SLL, LINUX_SLL2, NFLOG, PFLOG, PKTAP = LINK + 113, LINK + 276, LINK + 239, LINK + 117, LINK + 258

LLC, A_MSDU = 0x20000, 0x20001

# Where decoding ends. DONE follows a transport header; the others say why a frame or tunnel was not opened further.
DONE, NOT_IP, SPANNING_TREE, WIFI_CONTROL = range(0x30000, 0x30004)
ENCRYPTED, AGGREGATED, OPAQUE, MALFORMED, TOO_DEEP, CUT, CUT_TRANSPORT = range(0x30004, 0x3000B)
UNKNOWN = -1  # from `unwrap`: the layer has no step, and so is the ending itself

# Flags on an ending.
IN_TUNNEL = 0x100000  # an outer IP packet was found
HOLDS_IP = 0x200000  # an IP header stands where the frame's own headers announce none
HOLDS_NO_IP = 0x400000  # the frame was searched for one, in vain
LAYER_BITS = IN_TUNNEL - 1
