"""Features of DNS questions. Those of multicast DNS, LLMNR and NetBIOS name no server on the internet."""

import numpy as np

from nidscli.features.protocols.names import Names
from nidscli.features.protocols.transactions import Codes, Transactions
from nidscli.tasks.keyed import mix

_NO_SUCH_NAME, _PTR = 3, 12
_ODD_TYPES = (5, 10, 15, 16, 25, 255, 65399)  # CNAME, NULL, MX, TXT, KEY, ANY and the private one of tunnels


def dns_codes(dns: Transactions) -> Codes:
    query, kind = dns.text("query"), dns.number("qtype")
    names, unicast = Names(query), dns.text("service").matches("^dns$")
    missing, outside = unicast & (dns.number("rcode") == _NO_SUCH_NAME), unicast & ~names.local
    failed = missing & names.unlisted
    return {
        "dns_questions": dns.count(unicast),
        "dns_no_such_name": dns.most(missing),
        "dns_odd_type": dns.most(unicast & np.isin(kind, _ODD_TYPES)),
        "dns_reverse": dns.most(unicast & (kind == _PTR)),
        "dns_local": dns.most(~outside),
        "dns_popular": dns.most(outside & names.popular),
        "dns_unlisted": dns.most(outside & names.unlisted),
        "dns_random": dns.most(outside & names.random),
        "dns_subdomain_length": dns.typical(names.subdomain["length"] * unicast),
        "dns_subdomain_odd": dns.typical(names.subdomain["odd"] * unicast),
        "dns_domain_names": dns.distinct_near(mix(dns.client, names.domain_key), query.key, "1h", unicast),
        "dns_domain_clients": dns.distinct_near(names.domain_key, dns.client, "12h", unicast, less_one=True),
        "dns_failed_domains": dns.distinct_near(mix(dns.client, failed), names.domain_key, "1h", failed),
    }
