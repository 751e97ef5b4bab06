"""From a drug's target text, such as "MEK1/2, PI3K (class 1)", to gene symbols."""

import re
from collections.abc import Iterable, Mapping, Sequence, Set
from typing import NamedTuple

from gridrun.reducers.target_aliases import ALIASES

_GREEK = str.maketrans(
    {"\u03b1": "alpha", "\u03b2": "beta", "\u03b3": "gamma", "\u03b4": "delta"},
)
# A comma within brackets separates nothing.
_SEPARATOR = re.compile(r"[,;|](?![^()]*\))")
_ROMAN = r"(?:I{1,3}|IV)[ab]?"
# Words on how the drug acts, or on which form of the protein: R132H, c-KIT.
_QUALIFIER = re.compile(
    r"\b(?:inhibitors?|agonist|antagonist|activator|activation|degrader|(?:de)?stabili[sz]er"
    r"|selective|specific|mutant|mut|pan)\b|_HUMAN$|^c-|(?<= )[A-Z]\d{2,4}[A-Z]$",
    re.IGNORECASE,
)
_BRACKETS = re.compile(r"([^()]*)\(([^()]*)\)([^()]*)")
_NUMBER_RANGE = re.compile(r"([A-Za-z]+)(\d{1,2})-(\d{1,2})")
_NUMBER_LIST = re.compile(r"(.*?\D)(\d+(?:/\d+)+)")
_LETTER_LIST = re.compile(r"(\w{2,})([A-Z](?:/[A-Z])+)")
_TWO_NUMBERS = re.compile(r"\d\W+\d")


class Match(NamedTuple):
    genes: list[str]
    unmatched: list[str]


def fold(name: str) -> str:
    """A name without the letter case, spaces and punctuation in which writers differ."""
    return re.sub(r"[\W_]", "", name.casefold().translate(_GREEK))


_FOLDED_ALIASES = {fold(name): genes for name, genes in ALIASES.items()}


class TargetMatcher:
    """Resolves each name by the user's aliases, then as a symbol, then by the built-in aliases.

    Parameters
    ----------
    symbols : set of str
        The measured genes.
    aliases : mapping, optional
        The genes that a name, or a drug's whole text, stands for. An empty list silences a name.
    unmeasured : set of str
        Further symbols. They come last, since a pathway file may use an alias for another gene.
    """

    def __init__(
        self,
        symbols: Set[str],
        aliases: Mapping[str, Sequence[str]] | None = None,
        unmeasured: Set[str] = frozenset(),
    ) -> None:
        self.symbols, self.unmeasured = symbols, unmeasured
        self.aliases = {fold(name): list(genes) for name, genes in (aliases or {}).items()}

    def match(self, text: str) -> Match:
        """The genes in the order named, and the names that gave none."""
        names = [text] if fold(text) in self.aliases else _split(text)
        found = {name: self._resolve(name) for name in names}
        return Match(_merged(found.values()) or [], [name for name in found if found[name] is None])

    def _resolve(self, name: str) -> list[str] | None:
        """Try the name as it stands, then ever smaller parts of it."""
        name = name.strip(" -")
        if (genes := self._look_up(name)) is not None:
            return genes
        if bracketed := _BRACKETS.fullmatch(name):
            # Brackets hold either the proper symbol or a remark: PDK1 (PDPK1), KRAS (G12C).
            before, within, after = bracketed.groups()
            return _merged(map(self._resolve, _split(within))) or self._resolve(before + after)
        if (bare := _QUALIFIER.sub("", name)) != name:
            return self._resolve(bare)
        parts = _parts(name)
        return _merged(map(self._resolve, parts)) if len(parts) > 1 else None

    def _look_up(self, name: str) -> list[str] | None:
        folded = fold(name)
        if folded in self.aliases:
            return self.aliases[folded]
        if name in self.symbols:
            return [name]
        if folded in _FOLDED_ALIASES:
            return list(_FOLDED_ALIASES[folded])
        # Without its slash, PARP1/2 would be PARP12, which is another gene.
        spellings = [name, name.upper()] + ([] if _TWO_NUMBERS.search(name) else [folded.upper()])
        known = (s for among in (self.symbols, self.unmeasured) for s in spellings if s in among)
        return next(([symbol] for symbol in known), None)


def _split(text: str) -> list[str]:
    """The names in a list, where "HDAC class I, IIa" names two classes."""
    names: list[str] = []
    for name in filter(fold, map(str.strip, _SEPARATOR.split(text))):
        family = re.fullmatch(rf"(.*[Cc]lass ){_ROMAN}", names[-1]) if names else None
        names.append(family[1] + name if family and re.fullmatch(_ROMAN, name) else name)
    return names


def _parts(name: str) -> list[str]:
    """Spell out HDAC1-3, MEK1/2, AURKA/B, VEGFR3/FLT4 and "G9a and GLP"."""
    if span := _NUMBER_RANGE.fullmatch(name):
        return [f"{span[1]}{number}" for number in range(int(span[2]), int(span[3]) + 1)]
    if listed := _LETTER_LIST.fullmatch(name):
        return [listed[1] + letter for letter in listed[2].split("/")]
    parts = re.split(r" and | & |\+|/(?!\d+\b)", name)
    if len(parts) == 1 and (listed := _NUMBER_LIST.fullmatch(name)):
        return [listed[1] + number for number in listed[2].split("/")]
    return parts


def _merged(found: Iterable[list[str] | None]) -> list[str] | None:
    """The distinct genes of all; None when nothing was recognised."""
    known = [genes for genes in found if genes is not None]
    return list(dict.fromkeys(gene for genes in known for gene in genes)) if known else None
