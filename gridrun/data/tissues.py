"""Keep or exclude the cell lines of some tissues."""

from collections import Counter
from collections.abc import Mapping, Sequence

from gridrun.data.findings import Findings, count
from gridrun.data.spec import DataSpec
from gridrun.errors import InputError, name_some, suggest

SET_TISSUES = "set data.tissues, or name the response file's column as data.columns.tissue"


def filter_lines(
    lines: Sequence[str], tissues: Mapping[str, str], spec: DataSpec, findings: Findings
) -> list[str]:
    """Those of `lines` that the filter lets through. A line of unknown tissue is in no tissue."""
    keeping = bool(spec.keep_tissues)
    key = "data.keep_tissues" if keeping else "data.exclude_tissues"
    listed = spec.keep_tissues or spec.exclude_tissues
    if not listed:
        return list(lines)
    spellings = {name.casefold(): name for name in tissues.values() if name}
    if not spellings:
        raise InputError(f"{key} needs the tissue of each line: {SET_TISSUES}.")
    for name in listed:
        if name.casefold() not in spellings:
            hint = suggest(name, spellings.values())
            raise InputError(f"{key}: no cell line has the tissue {name!r}.{hint}")
    named = sorted({spellings[name.casefold()] for name in listed})
    kept = [line for line in lines if (tissues.get(line) in named) == keeping]
    if not kept:
        raise InputError(
            f"{key} ({name_some(named)}) leaves none of the {count(len(lines), 'line')} that "
            "every file has. Name other tissues."
        )
    sizes = Counter(map(tissues.get, lines))
    findings.say(
        f"{key} leaves {len(kept):,} of {count(len(lines), 'line')}, "
        f"{'those of' if keeping else 'without'} "
        + ", ".join(f"{name} ({sizes[name]:,})" for name in named)
    )
    unknown = (line for line in lines if not tissues.get(line))
    findings.name(f"{'left out' if keeping else 'kept'} {{}} of unknown tissue", "line", unknown)
    return kept


def one_spelling(written: Sequence[str], findings: Findings) -> list[str]:
    """Tissue names that differ only in letter case, each as it is written most often."""
    spellings = {name.casefold(): name for name, _ in Counter(sorted(written)).most_common()[::-1]}
    tissues = [spellings[name.casefold()] for name in written]
    findings.name("merged {} by letter case", "name", sorted(set(written) - set(tissues)))
    return tissues
