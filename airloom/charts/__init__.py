"""Charts as Vega-Lite specifications, which serve pages, notebooks and figure files alike."""
