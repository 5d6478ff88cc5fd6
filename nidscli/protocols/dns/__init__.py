"""DNS, mDNS, LLMNR and NBNS."""
