"""A file's format, from its first bytes. Its name may mislead: many an `.xls` file is text."""

import re
from pathlib import Path

from airloom_core.files import limits

TEXT, ZIP, PARQUET, NPY, MAT = "text", "a zip archive", "Parquet", "NumPy's .npy", "MATLAB's .mat"
_SIGNATURES = {
    ZIP: rb"PK\x03\x04",
    PARQUET: rb"PAR1\x15",
    NPY: rb"\x93NUMPY",
    "MATLAB 7.3 (MATLAB writes a .mat file that is read with save -v7)": rb"MATLAB 7\.3 MAT",
    MAT: rb"MATLAB \d\.\d MAT",
    "HDF5": rb"\x89HDF",
    "Excel's older .xls, or a workbook with a password": rb"\xd0\xcf\x11\xe0",
    "a Python pickle": rb"\x80[\x02-\x05]",
    "Arrow or Feather": rb"ARROW1\0|FEA1\0",
    "SQLite": rb"SQLite format 3\0",
    "NetCDF": rb"CDF[\x01\x02\x05]",
    "R's data": rb"(RD[AX]\d\n)?X\n\0\0",
    "SPSS": rb"\$FL[23]@",
    "Stata": rb"<stata_dta>",
    "a packet capture": rb"\xd4\xc3\xb2\xa1|\xa1\xb2\xc3\xd4|\n\r\r\n.\0",
    "a tar archive": rb"(?s:.{257})ustar[\0 ]",
    "bzip2": rb"BZh\d1AY",
    "xz": rb"\xfd7zXZ",
    "Zstandard": rb"\x28\xb5\x2f\xfd",
    "a 7-Zip or RAR archive": rb"7z\xbc\xaf|Rar!\x1a",
    "PDF": rb"%PDF-",
    "a single image": rb"\x89PNG|\xff\xd8\xff",
    "ARFF": rb"(?i:(?:%[^\n]*\n|\s)*@relation\s)",
    "JSON": rb'\s*(?:\[\s*)?\{\s*"|\s*\[\s*\[',
    "XML or HTML": rb"(?i:\s*<(?:\?xml|!doctype|html|table))",
    "LIBSVM": rb"[+-]?[\d.]+(?: +\d+:[-+\d.eE]+){2,} *(?:\r?\n|[ \d:]*\Z)",
}


def format_of(path: Path) -> str:
    """The format's name, as a message would give it. A gzipped file has the format of its content."""
    with limits.opened(path) as file:
        start = file.read(1 << 16).removeprefix(b"\xef\xbb\xbf")
    return next((name for name, signature in _SIGNATURES.items() if re.match(signature, start)), TEXT)
