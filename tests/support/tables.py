"""Make the tables that `flowguard flows` writes, in this process."""

import numpy as np
import polars as pl

from flowguard.config import load_config
from flowguard.counters import Counters
from flowguard.features.catalogue import feature_set
from flowguard.sinks.flow_table import feature_frame, tabulate
from flowguard.sources.inputs import Inputs

# The default caps make tables that take longer to set up than a test takes to run.
_SMALL = {"meter__max_flows": 50_000, "meter__max_fragmented_datagrams": 4096, "windows__max_keys": 10_000}


def table_of(path, features=None, **settings):
    config, counters = load_config(None, **_SMALL | settings), Counters()
    chosen = feature_set(features) if features else None
    empty, frames = tabulate(Inputs([str(path)], config, counters).flows_for(chosen), chosen, config, counters)
    return pl.concat([empty, *frames])


def table_of_slices(slices, name, batches=1, counters=None, **settings):
    """Give the rows in order of start."""
    features = feature_set(name)
    extract = features.make_extractor(load_config(None, **_SMALL | settings), counters or Counters())
    frames = [feature_frame(batch, extract(batch), features) for batch in np.array_split(slices, batches)]
    return pl.concat(frames).sort("start", maintain_order=True)
