"""Files to tables, and the one writer. Knows no task and no torch."""

from robustqa.data.examples import Case, Example, fingerprint
from robustqa.data.files.fetching import checksum, fetch, require_new
from robustqa.data.files.json_files import ResultFile, parse_json, read_json, validated, write_json
from robustqa.data.files.limits import require_size
from robustqa.data.files.predictions import PREDICTION_FORMATS, require_format, write_submission
from robustqa.data.files.text_files import TextFile
from robustqa.data.files.writing import note_inputs, protecting_inputs, require_writable, staged, staged_into
from robustqa.data.folders import (
    SAMPLE,
    Datasets,
    by_domain,
    dataset_name,
    read_datasets,
    require_labels,
    warn_of_overlap,
)
from robustqa.data.formats.detection import open_table
from robustqa.data.tables.cells import accepted, structured
from robustqa.data.tables.columns import SPANS, list_columns, matches, pair_columns
from robustqa.data.tables.layout import Layout
from robustqa.data.tables.table import Record, Table, table_of_mappings, table_of_python
from robustqa.runtime.spans import Span
