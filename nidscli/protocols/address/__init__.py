"""Who has which address: ARP, DHCP and IPv6 neighbour discovery."""
