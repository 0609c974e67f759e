"""The index algebra behind every layout, copy and DMA descriptor. It knows no IR.

A `placement.Placement` says which memory holds a tensor, and a `maps.Layout` where each element is.
`planner.plan_copy` turns two layouts into pairs of `access.Access`es, which are at once DMA
descriptors and numpy views, and `legalization.legalize` fits an access to a DMA engine.
`tenstorrent.Storage` builds Tenstorrent's layouts, and `noc.plan_reads` moves data between them.
Offsets, sizes and strides count elements throughout.

Nothing is imported here: loading a binary needs `placement`, and should not pay for the rest.
"""
