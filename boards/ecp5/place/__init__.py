"""Placement. nextpnr packs the netlist before it, and checks and routes the result."""
