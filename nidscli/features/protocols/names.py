"""The shape and the standing of the names that were asked for and called."""

from functools import cached_property

import numpy as np

from nidscli.arrow import from_texts
from nidscli.features.domains import ListName, hashes, is_listed, is_local, registered_domain
from nidscli.features.protocols.text import Texts

_LASTING_ENDINGS = ("com", "net", "org", "edu", "gov", "mil", "int")
RANDOM_COST, _RANDOM_LETTERS = 80, 7  # five bits a character; real names cost about three and a half


class Names:
    """Each attribute has an entry for each row of `texts`."""

    def __init__(self, texts: Texts) -> None:
        names = [name.lower().rstrip(".") for name in texts.values.to_pylist()]
        numbers: dict[str, int] = {}
        domain_of = np.array([numbers.setdefault(registered_domain(name), len(numbers)) for name in names], np.int32)
        domains = list(numbers)
        parents = [domain.partition(".")[2] for domain in domains]
        below = [name[: -len(domains[number]) - 1] for name, number in zip(names, domain_of.tolist(), strict=True)]

        self.domain = domain_of[texts.index]  # a number for each registered domain
        self._domains = domains
        self.present = texts.present
        self.local = self.present & np.array([is_local(domain) for domain in domains])[self.domain]
        self.label = Texts(from_texts([domain.partition(".")[0] for domain in domains]), self.domain)
        self.subdomain = Texts(from_texts(below), texts.index)

        registered, above = hashes(domains), hashes(parents)

        def listed(list_name: ListName, *tried: np.ndarray) -> np.ndarray:
            return np.any([is_listed(list_name, some) for some in tried], axis=0)[self.domain]

        self.dynamic = listed("dynamic", registered, above)
        self.popular = listed("popular", registered) & ~self.dynamic
        self.known = listed("known", registered) & ~self.dynamic
        has_owner_above = np.array(["." in parent for parent in parents])[self.domain]
        self.hosted = listed("hosting", registered, above) | (has_owner_above & listed("popular", above) & ~self.known)
        self.address_check = (
            listed("address_check", registered) | is_listed("address_check", hashes(names))[texts.index]
        )
        self.unlisted = self.present & ~self.local & ~self.known & (self.dynamic | ~self.hosted)
        endings = [domain.rpartition(".")[2] for domain in domains]
        novel = np.array([len(ending) > 2 and ending not in _LASTING_ENDINGS for ending in endings])
        self.novel_ending = self.unlisted & novel[self.domain]
        self.random = self.unlisted & (self.label["cost"] >= RANDOM_COST) & (self.label["length"] >= _RANDOM_LETTERS)

    @cached_property
    def domain_key(self) -> np.ndarray:
        """A hash of the registered domain."""
        return Texts(from_texts(self._domains), self.domain).key
