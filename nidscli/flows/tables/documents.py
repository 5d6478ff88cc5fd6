"""JSON objects and lines of key=value pairs as rows, wherever a shipper or an export has put them.

A row is a document or an element of a list. Its fields may lie deeper, as under Elasticsearch's `_source`. An object
that is no row may be an envelope: it lists rows, or carries a log's line as a string.
"""

import json
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nidscli.arrow import from_numpy, from_texts, map_texts, matches
from nidscli.flows.tables import sources
from nidscli.flows.tables.layout import Layout, is_among, key
from nidscli.flows.tables.lines import TWO_ADDRESSES, join_lines, lines_at, texts_at
from nidscli.flows.tables.sources import CARRIERS, Cutting, RowBatch, excerpt, first_fit
from nidscli.flows.tables.tokens import (
    LIST,
    MAX_PATHS,
    NULL,
    OBJECT,
    OTHER_TEXT,
    ROOT,
    SCALAR,
    Paths,
    Tokens,
    json_tokens,
    pair_tokens,
    unescaped,
)

LONGEST_UNSPLIT = 1 << 21  # a longer document is taken for an envelope, and read piece by piece
_MAX_SEARCHED = 64  # objects in a row, and lists in a block, in which rows are looked for
_BULK_ACTIONS = [action + option for action in ("index", "create") for option in ("", "_index", "_id", "_type")]
_WEIGHTS = np.random.default_rng(0).integers(1 << 63, size=MAX_PATHS + 1).astype(np.uint64)

Place = tuple[Layout, str, int]  # of a row's fields: their layout, their kind, and the path of the object that has them


class _Tree(Paths):
    """The paths of one file, and what has been learnt about them."""

    def __init__(self, layouts: Collection[Layout]) -> None:
        super().__init__()
        self.layouts = layouts
        self.children: dict[int, list[int]] = defaultdict(list)
        self.owners = [ROOT, ROOT]  # the document or list element to which a path belongs
        self.places: dict[int, Place | None] = {}  # by shape
        self.envelopes: set[int] = set()  # the lists in which rows were found
        self.carriers: set[int] = set()  # the strings in which lines were found
        self._below: dict[int, dict[str, list[int]]] = {}

    def learn(self, text: bytes) -> None:
        super().learn(text)
        for path in range(len(self.owners), len(self.names)):
            parent = self.parents[path]
            self.children[parent].append(path)
            self.owners.append(path if self.types[parent] == LIST else self.owners[parent])
            self._below.clear()

    def below(self, top: int) -> dict[str, list[int]]:
        """The paths inside an object, by the key of all names that lead there."""
        if top not in self._below:
            found, waiting = defaultdict(list), [("", top)]
            for prefix, parent in waiting:
                for path in self.children[parent]:
                    found[name := prefix + key(self.names[path])].append(path)
                    waiting.append((name, path))
            self._below[top] = dict(found)
        return self._below[top]

    def keys(self, top: int, members: set[int]) -> set[str]:
        """Those of `below` that one row has."""
        prefixes = {top: ""}
        for path in sorted(members):  # a parent is numbered before its children
            if path != top and self.parents[path] in prefixes:
                prefixes[path] = prefixes[self.parents[path]] + key(self.names[path])
        return set(prefixes.values()) - {""}

    def place(self, members: set[int]) -> Place | None:
        """The outermost object among a row's paths whose members are a layout's columns."""
        for top in sorted(path for path in members if self.types[path] == OBJECT)[:_MAX_SEARCHED]:
            fit = first_fit(self.layouts, self.keys(top, members))
            if fit and fit[0].signatures:  # an export may give each row the columns of all kinds
                filled = {path for path in members if self.types[path] != NULL}
                fit = first_fit(self.layouts, self.keys(top, filled)) or fit
            if fit and (not is_among(fit[1], fit[0].other_kinds) or self._is_all(top, members)):
                return *fit, top
        return None

    def _is_all(self, top: int, members: set[int]) -> bool:
        """A harmless part does not make the whole row harmless."""
        inside = {top}
        for path in sorted(members):
            inside |= {path} if self.parents[path] in inside else set()
        return all(self.types[path] != SCALAR or self.names[path].startswith("_") for path in members - inside)


class _Block:
    def __init__(self, tokens: Tokens, tree: _Tree) -> None:
        self.tokens, self.tree = tokens, tree
        self._order, self._bounds = tokens.by_path(len(tree.names))
        self.lists_searched = 0
        self.has_escapes = b"\\" in tokens.text

    def at(self, *paths: int) -> np.ndarray:
        """The tokens of these paths, in order."""
        found = [self._order[self._bounds[path + 1] : self._bounds[path + 2]] for path in paths]
        return found[0] if len(found) == 1 else np.sort(np.concatenate([np.zeros(0, np.int64), *found]))

    def objects(self, tokens: np.ndarray) -> "_Objects":
        return _Objects(tokens, np.searchsorted(self.tokens.starts, np.abs(self.tokens.ends[tokens])))

    def texts(self, tokens: np.ndarray, rows: np.ndarray | None = None, count: int = 0) -> pa.Array:
        """The tokens' texts; or `count` cells, with those texts in the given rows."""
        bounds = [self.tokens.starts[tokens], self.tokens.ends[tokens]]
        if rows is not None and not np.array_equal(rows, np.arange(count)):
            for number, places in enumerate(bounds):
                bounds[number] = np.zeros(count, np.int32)
                bounds[number][rows] = places
        cells = texts_at(self.tokens.text, *bounds)
        return _without_escapes(cells) if self.has_escapes else cells

    def excerpt(self, token: int) -> str:
        start, end = self.tokens.starts[token], abs(self.tokens.ends[token])
        return excerpt(self.tokens.text[start : min(end, start + 100)].decode(errors="replace").strip())


@dataclass(frozen=True)
class _Objects:
    first: np.ndarray  # each one's own token
    past: np.ndarray  # the token after its last

    def __getitem__(self, chosen: np.ndarray) -> "_Objects":
        return _Objects(self.first[chosen], self.past[chosen])

    def holding(self, tokens: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Those of the tokens that are in one of the objects, and in which."""
        if len(tokens) == len(self.first) and ((tokens > self.first) & (tokens < self.past)).all():
            return tokens, np.arange(len(tokens))
        holders = np.searchsorted(self.past, tokens, side="right")
        inside = np.append(self.first, np.iinfo(np.int64).max)[holders] < tokens
        return tokens[inside], holders[inside]


class _Members(Mapping[str, pa.Array]):
    """The rows' columns, each cut when it is asked for. What is in a list gives a list."""

    def __init__(self, block: _Block, rows: _Objects, top: int) -> None:
        self.block, self.rows, self.top = block, rows, top
        self.paths = block.tree.below(top)
        self.cut: dict[str, pa.Array] = {}

    def __iter__(self) -> Iterator[str]:
        return iter(self.paths)

    def __len__(self) -> int:
        return len(self.paths)

    def __contains__(self, name: object) -> bool:
        return name in self.paths

    def __getitem__(self, name: str) -> pa.Array:
        if name not in self.cut:
            self.cut[name] = self._column([path for path in self.paths[name] if len(self.block.at(path))])
        return self.cut[name]

    @cached_property
    def plain_names(self) -> dict[str, str]:
        tree = self.block.tree
        return {
            key(tree.names[path]): tree.names[path] for path in tree.children[self.top] if tree.types[path] == SCALAR
        }

    def _column(self, paths: list[int]) -> pa.Array:
        block, tree, count = self.block, self.block.tree, len(self.rows.first)
        scalars = [path for path in paths if tree.types[path] == SCALAR]
        lists = [path for path in paths if tree.types[path] == LIST]
        tokens, holders = self.rows.holding(block.at(*scalars))
        if not lists and all(tree.owners[path] == tree.owners[self.top] for path in scalars):
            return block.texts(tokens, holders, count)
        offsets = np.searchsorted(holders, np.arange(count + 1)).astype(np.int32)
        absent = np.diff(offsets) == 0
        absent[self.rows.holding(block.at(*lists))[1]] = False
        return pa.ListArray.from_arrays(from_numpy(offsets), block.texts(tokens), mask=from_numpy(absent))


def _without_escapes(cells: pa.Array) -> pa.Array:
    if b"\\" not in (cells.buffers()[2] or pa.py_buffer(b"")).to_pybytes():
        return cells
    escaped = pc.match_substring(cells, "\\").fill_null(from_numpy(np.zeros(1, bool))[0])
    texts = cells.filter(escaped)
    try:  # all in one call, since a carried log has escapes in every line
        plain = from_texts(json.loads('["' + '","'.join(texts.to_pylist()) + '"]', strict=False))
    except ValueError:
        plain = map_texts(texts, unescaped)
    return pc.replace_with_mask(cells, escaped, plain)


class DocumentCutter:
    in_threads = False

    def __init__(self, layouts: Collection[Layout], pairs: bool = False) -> None:
        self.pairs, self.block_end = pairs, b"\n" if pairs else b","
        self.tree, self.rest = _Tree(layouts), b""

    def cuttings(self, block: bytes, last: bool) -> Iterator[Cutting]:
        return (partial(replace, batch) for batch in self.batches(block, last))

    def batches(self, text: bytes, last: bool) -> list[RowBatch]:
        if len(self.tree.names) > MAX_PATHS // 2:  # some member's names are data
            self.tree = _Tree(self.tree.layouts)
        tokens = pair_tokens(text, self.tree) if self.pairs else self._whole_documents(self.rest + text, last)
        block = _Block(tokens, self.tree)
        documents, other = block.at(ROOT), block.at(OTHER_TEXT)
        batches = self._sort(block, block.objects(documents), ROOT)
        if len(broken := documents[tokens.ends[documents] < 0]):
            batches.append(
                RowBatch(bad_rows=len(broken), fault=f"{block.excerpt(broken[0])} is not a whole JSON object")
            )
        if len(other):
            lines = lines_at(tokens.text, tokens.starts[other], tokens.ends[other])
            batches.append(RowBatch(odd_lines=lines, odd_fault="is not a JSON object"))
        return batches

    def _whole_documents(self, text: bytes, last: bool) -> Tokens:
        tokens, rest = json_tokens(text, self.tree, last)
        self.rest = text[rest:]
        if len(self.rest) > LONGEST_UNSPLIT and (split := self._split(tokens, rest)):
            tokens, self.rest = split
            return tokens
        if len(self.rest) > sources.MAX_ROW_BYTES:
            raise sources.RowTooLong
        return tokens.before(rest)

    def _split(self, tokens: Tokens, start: int) -> tuple[Tokens, bytes] | None:
        """Close an unfinished document after the last whole element of its outermost list, and open it again."""
        tree, opening = self.tree, ""
        unclosed = np.flatnonzero((tokens.ends < 0) & (tokens.starts >= start))
        for depth, token in enumerate(unclosed):
            path = tokens.paths[token]
            named = path != ROOT and tree.types[tree.parents[path]] == OBJECT
            opening += (json.dumps(tree.names[path]) + ":") * int(named) + chr(tokens.text[tokens.starts[token]])
            inside = slice(token, None)
            elements = np.isin(tokens.paths[inside], tree.children[path]) & (tokens.ends[inside] > 0)
            if tree.types[path] == LIST and elements.any():
                comma = tokens.text.find(b",", tokens.ends[inside][elements][-1])
                tokens.ends[unclosed[: depth + 1]] = comma
                return tokens.before(comma), opening.encode() + tokens.text[comma + 1 :]
        return None

    def _sort(self, block: _Block, objects: _Objects, path: int) -> list[RowBatch]:
        """A batch for each layout and kind among the objects at `path`, and those of the envelopes among them."""
        tree, tokens = self.tree, block.tokens
        # Objects with the same members have the same sum of weights, so each such shape is looked at once.
        owned = np.append(np.array(tree.owners) == path, False)
        sums = tokens.sums(_WEIGHTS[: len(owned)] * owned, objects.first, objects.past)
        shapes, examples, shape_of = np.unique(sums, return_index=True, return_inverse=True)
        groups: list[Place | None] = [None]
        group_of = []
        for shape, example in zip(shapes.tolist(), examples, strict=True):
            if shape not in tree.places:
                paths = tokens.paths[objects.first[example] : objects.past[example]]
                tree.places[shape] = tree.place(set(paths[owned[paths]].tolist()))
            groups += [tree.places[shape]] * (tree.places[shape] not in groups)
            group_of.append(groups.index(tree.places[shape]))
        group, whole = np.array(group_of, int)[shape_of], tokens.ends[objects.first] > 0
        batches = [
            self._batch(block, objects[chosen], place)
            for number, place in enumerate(groups)
            if place and (chosen := (group == number) & whole).any()
        ]
        return batches + (self._open(block, objects[group == 0], path) if (group == 0).any() else [])

    def _batch(self, block: _Block, rows: _Objects, place: Place) -> RowBatch:
        (layout, kind, top), tokens = place, block.tokens
        members, open_cell = _Members(block, rows, top), None
        if self.pairs and tokens.ends[rows.first[-1]] == len(tokens.text):
            open_cell = key(self.tree.names[tokens.paths[-1]]) if tokens.ends[-1] == len(tokens.text) else ""
        count = len(rows.first)
        return RowBatch(
            layout=layout, rows=count, columns=members, names=members.plain_names, kind=kind, open_cell=open_cell
        )

    def _open(self, block: _Block, objects: _Objects, path: int) -> list[RowBatch]:
        """What is in objects that are no rows. Those with nothing that we know are counted."""
        tree, tokens = self.tree, block.tokens
        if self.pairs:
            return [RowBatch(odd_lines=lines_at(tokens.text, tokens.starts[objects.first], tokens.ends[objects.first]))]
        members = [member for member, owner in enumerate(tree.owners) if owner == path and len(block.at(member))]
        batches, opened = [], np.zeros(len(objects.first), bool)
        lists = (member for member in members if tree.types[member] == LIST)
        for member in sorted(lists, key=lambda member: member not in tree.envelopes):
            block.lists_searched += 1
            if block.lists_searched > _MAX_SEARCHED:
                break
            inner = []
            for element in tree.children[member]:
                found = objects.holding(block.at(element))[0]
                if tree.types[element] == OBJECT and len(found):
                    inner += self._sort(block, block.objects(found), element)
                elif tree.types[element] == SCALAR and self._carries(block, element, found):
                    inner.append(RowBatch(odd_lines=join_lines(block.texts(found))))
            if member in tree.envelopes or any(batch.rows or batch.odd_lines for batch in inner):
                tree.envelopes.add(member)
                opened[objects.holding(block.at(member))[1]] = True
                batches += inner
        strings = (member for member in members if tree.types[member] == SCALAR)
        for member in sorted(strings, key=lambda member: key(tree.names[member]) not in CARRIERS)[:_MAX_SEARCHED]:
            found, holders = objects.holding(block.at(member))
            fresh = ~opened[holders] & (tokens.ends[found] > tokens.starts[found])
            if self._carries(block, member, found[fresh]):
                opened[holders[fresh]] = True
                batches.append(RowBatch(odd_lines=join_lines(block.texts(found[fresh]))))
        if len(unknown := self._unknown(block, objects[~opened & (tokens.ends[objects.first] > 0)], path, members)):
            first = block.objects(unknown[:1])
            paths = dict.fromkeys(tokens.paths[first.first[0] : first.past[0]].tolist())
            names = {key(name): name for member in paths if (name := tree.names[member])}
            fault = f"{block.excerpt(unknown[0])} is a record of no known kind"
            batches.append(RowBatch(names=names, bad_rows=len(unknown), fault=fault))
        return batches

    def _carries(self, block: _Block, path: int, tokens: np.ndarray) -> bool:
        if len(tokens) and path not in self.tree.carriers:
            long = tokens[block.tokens.ends[tokens] - block.tokens.starts[tokens] > 30]
            if len(long) and matches(block.texts(long), f"(?s){TWO_ADDRESSES}").any():
                self.tree.carriers.add(path)
        return len(tokens) > 0 and path in self.tree.carriers

    def _unknown(self, block: _Block, objects: _Objects, path: int, members: list[int]) -> np.ndarray:
        """Their tokens, less the lines that only tell Elasticsearch's bulk interface where to put the next."""
        action = {member for name in _BULK_ACTIONS for member in self.tree.below(path).get(name, ())}
        in_action, other = (
            np.isin(np.arange(len(objects.first)), objects.holding(block.at(*its))[1])
            for its in (action, set(members) - action)
        )
        return objects.first[other | ~in_action]
