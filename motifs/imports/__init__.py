"""Plan, preview, apply and undo imports of directories, ZIP archives, metadata files and IIIF collections.

`pipeline` lists the stages. Those that build the plan (`planning`, `sources`, `parsers`, `mapping` and
`matching`) write nothing and do not import Django.
"""
