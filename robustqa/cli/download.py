"""`robustqa download`."""

from collections.abc import Mapping
from typing import Any

from robustqa.cli.flags import DownloadFlags
from robustqa.data.download import TRAIN_SIZE, VAL_SIZE, download_mrqa
from robustqa.data.download_glue import download_glue


def run(flags: DownloadFlags, given: Mapping[str, Any]) -> None:
    if flags.task == "classification":
        download_glue(
            flags.data_dir, flags.glue_source, flags.snli_source, flags.leopard_url, flags.seed, flags.overwrite
        )
        print(f"GLUE and SNLI are in {flags.data_dir}/glue_train and glue_val, and LEOPARD's splits in leopard.")
        return
    download_mrqa(flags.data_dir, flags.base_url, flags.seed, flags.overwrite)
    print(
        f"MRQA 2019 is in {flags.data_dir}. The out-of-domain split ({TRAIN_SIZE} / {VAL_SIZE} / the rest, seed "
        f"{flags.seed}) is not the course's own, so scores on it do not compare with the course's."
    )
