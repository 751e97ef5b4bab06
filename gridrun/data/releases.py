"""Public files by name and version, downloaded once into the cache."""

import os
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from gridrun.data.cache import cache_folder
from gridrun.data.files import read_bytes
from gridrun.errors import InputError, suggest

TIMEOUT_SECONDS = 30
TERMS = {
    "GDSC": "GDSC and Cell Model Passports data (Wellcome Sanger Institute) are for internal "
    "research and teaching, and may not be passed on, resold or used in commercial services. "
    "See depmap.sanger.ac.uk/documentation/data-usage-policy/.",
    "Reactome": "Reactome's data are in the public domain (CC0).",
    "MSigDB": "MSigDB is under CC BY 4.0; KEGG and BioCarta sets have their owners' terms too.",
    "IntOGen": "IntOGen's releases are under CC0 from 2024, and under CC BY-NC before.",
}


@dataclass(frozen=True)
class Release:
    """A pinned public file. `key` says where it goes under `data`; `checksum` may be unknown."""

    name: str
    key: str
    description: str
    publisher: str
    url: str
    checksum: str | None = None

    @property
    def file_name(self) -> str:
        return self.url.replace("=", "/").rpartition("/")[2]

    @property
    def path(self) -> Path:
        """Where it is, or will be, in the cache."""
        return cache_folder() / "releases" / self.name / self.file_name


_FTP = "https://ftp.sanger.ac.uk/pub/project/cancerrxgene/releases"
_GDSC = "https://cog.sanger.ac.uk/cancerrxgene/GDSC_release8.5"
_CMP_NEW = "https://cmp.cog.sanger.ac.uk/download"
_CMP = "https://cog.sanger.ac.uk/cmp/download"
_MSIGDB = "https://data.broadinstitute.org/gsea-msigdb/msigdb/release/7.1"
_INTOGEN = "https://www.intogen.org/download?file=IntOGen-Drivers"
_GDSCTOOLS = (
    "https://raw.githubusercontent.com/CancerRxGene/gdsctools/"
    "35829564b7a30e5874da8d97fef76261d7e5bcf3/gdsctools/data"
)

# fmt: off
_CATALOGUE = [
    Release("gdsc1@27Oct23", "response", "GDSC1, release 8.5", "GDSC",
            f"{_GDSC}/GDSC1_fitted_dose_response_27Oct23.xlsx",
            "sha256:837b0686500fde75179e490de08f034abd9f882d8b0253d637bafe83e156dafd"),
    Release("gdsc2@27Oct23", "response", "GDSC2, release 8.5", "GDSC",
            f"{_GDSC}/GDSC2_fitted_dose_response_27Oct23.xlsx",
            "sha256:f950a7027be265f8a7a74220a27fd18cbd368485349bd8c2048e88bb1cd07560"),
    Release("gdsc1-cmp@27Oct23", "response", "GDSC1, release 8.5, by Sanger id", "GDSC",
            f"{_CMP_NEW}/GDSC1_fitted_dose_response_27Oct23.xlsx",
            "sha256:6dfad242263d93b6814cc51146b15346d3c69abe1aba834a0977ba9e3fd3b6a5"),
    Release("gdsc2-cmp@27Oct23", "response", "GDSC2, release 8.5, by Sanger id", "GDSC",
            f"{_CMP_NEW}/GDSC2_fitted_dose_response_27Oct23.xlsx",
            "sha256:0e99120a14a003dcbd3c27c020f1cfd35e38ee091067a2406f66c0d4dbc1c899"),
    Release("gdsc1@25Feb20", "response", "GDSC1, release 8.2", "GDSC",
            f"{_FTP}/release-8.2/GDSC1_fitted_dose_response_25Feb20.xlsx",
            "md5:98eb4145f63eb959f24d23a052ad2bd7"),
    Release("gdsc2@25Feb20", "response", "GDSC2, release 8.2", "GDSC",
            f"{_FTP}/release-8.2/GDSC2_fitted_dose_response_25Feb20.xlsx",
            "md5:51f56f360ee9a6b6d34893af0896c86a"),
    Release("gdsc1@v17", "response", "GDSC v17, with AUC and without drug names", "GDSC",
            f"{_FTP}/release-6.0/v17_fitted_dose_response.xlsx"),
    Release("gdsc-expression@v17", "expression", "RMA expression by Ensembl id", "GDSC",
            f"{_FTP}/release-6.0/sanger1018_brainarray_ensemblgene_rma.txt.gz"),
    Release("gdsc-expression-symbols@v17", "expression", "The same by symbol; may be gone", "GDSC",
            "https://www.cancerrxgene.org/gdsc1000/GDSC1000_WebResources/Data/preprocessed/"
            "Cell_line_RMA_proc_basalExp.txt.zip"),
    Release("gdsc-features@v17", "mutations, copy_number, segments, tissues", "gdsctools' calls",
            "GDSC", f"{_GDSCTOOLS}/genomic_features_v17.csv.gz"),
    Release("gdsc-lines@8.5", "tissues", "Details of the cell lines", "GDSC",
            f"{_GDSC}/Cell_Lines_Details.xlsx",
            "sha256:5520e779d25469f864de9cc5d42b99bf9632bd346607c0ee6a9ebad7ece17ac3"),
    Release("gdsc-compounds@8.5", "compounds", "Drugs and their targets", "GDSC",
            f"{_GDSC}/screened_compounds_rel_8.5.csv",
            "sha256:d3cbb8b595980b36bf92d54af1da1dd995d2e2ce624c7cc70aacf2a754dce782"),
    Release("cmp-models@20240110", "models", "COSMIC, Sanger and DepMap ids", "GDSC",
            f"{_CMP}/model_list_20240110.csv"),
    Release("cmp-genes@20191101", "genes", "Ensembl ids and symbols", "GDSC",
            f"{_CMP}/gene_identifiers_20191101.csv"),
    Release("reactome@98", "pathways", "Reactome pathways", "Reactome",
            "https://download.reactome.org/98/ReactomePathways.gmt.zip",
            "sha256:6056fcd95dc8f09740c8bb64c2765bea1386ce91b9b19cd10bcd45d30451805c"),
    *(Release(f"msigdb-{name}@7.1", key, f"MSigDB's {name} sets", "MSigDB",
              f"{_MSIGDB}/{stem}.v7.1.symbols.gmt")
      for name, key, stem in [
          ("kegg", "pathways", "c2.cp.kegg"),
          ("biocarta", "pathways", "c2.cp.biocarta"),
          ("reactome", "pathways", "c2.cp.reactome"),
          ("hallmark", "signatures", "h.all"),
          ("oncogenic", "signatures", "c6.all"),
      ]),
    *(Release(f"intogen@{day}", "drivers", "Cancer driver genes", "IntOGen",
              f"{_INTOGEN}-{day}.zip")
      for day in ("20200201", "20240920")),
]
# fmt: on
RELEASES = {release.name: release for release in _CATALOGUE}


def find_release(name: str, place: str = "") -> Release:
    """The release of this name, in any letter case."""
    for release in RELEASES.values():
        if release.name.casefold() == name.casefold():
            return release
    raise InputError(f"{place}{name!r} is not a named release.{suggest(name, RELEASES)}")


def fetch(name: str) -> Path:
    """The release's file in the cache, fetched from its publisher or GRIDRUN_MIRROR if absent."""
    import pooch  # Slow to import, and only releases need it.

    release = find_release(name)
    path = release.path
    if path.is_file():
        if not pooch.hashes.hash_matches(str(path), release.checksum):
            raise InputError(
                f"{path} does not have the checksum of {release.name}. Delete it to download it "
                "again, or name it by its path to use it as it is."
            )
        return path
    mirror = os.environ.get("GRIDRUN_MIRROR", "").rstrip("/")
    url = f"{mirror}/{release.name}/{release.file_name}" if mirror else release.url
    siblings = (other for other in RELEASES.values() if other.publisher == release.publisher)
    if not any(other.path.is_file() for other in siblings):
        print(f"Terms: {TERMS[release.publisher]} Confirm with the publisher.", file=sys.stderr)
    print(f"Downloading {release.name} from {url}", file=sys.stderr)
    try:
        _download(pooch, url, release)
    except (OSError, ValueError) as error:
        raise InputError(
            f"Could not download {release.name}: {_reason(error)}. "
            f"Get {release.file_name} from {release.url} and save it as {path}, "
            "write the path of a copy in place of the release's name, or set GRIDRUN_MIRROR."
        ) from None
    return path


def _download(pooch: Any, url: str, release: Release) -> None:
    cache_folder().mkdir(parents=True, exist_ok=True)
    download = pooch.HTTPDownloader(progressbar=sys.stderr.isatty(), timeout=TIMEOUT_SECONDS)
    with tempfile.TemporaryDirectory(dir=cache_folder()) as scratch:
        draft = Path(scratch, release.file_name)
        download(url, str(draft), None)
        with draft.open("rb") as file:
            start = file.read(1024).lstrip()
        if not start or start.startswith(b"<"):
            raise ValueError(f"the server sent {'a web page' if start else 'nothing'}")
        if not pooch.hashes.hash_matches(str(draft), release.checksum):
            raise ValueError("the file has the wrong checksum")
        if release.checksum is None:
            read_bytes(draft, member="Compendium_Cancer_Genes")  # A cut archive fails to unpack.
        release.path.parent.mkdir(parents=True, exist_ok=True)
        draft.replace(release.path)


def _reason(error: Exception) -> str:
    import requests

    if isinstance(error, requests.HTTPError) and error.response is not None:
        return f"the server answered {error.response.status_code}"
    if isinstance(error, requests.exceptions.ChunkedEncodingError | InputError):
        return "the file was cut short or damaged"
    if isinstance(error, requests.ConnectionError | requests.Timeout):
        return "no connection to the server"
    return " ".join(str(error).split())
