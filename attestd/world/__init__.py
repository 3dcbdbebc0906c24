"""A simulated JSON REST service for an agent to act on.

`reading` checks a file and gives a `Definition`. A `service.World` holds its records and turns a request into a reply,
with no I/O and no clock. `listener` puts worlds on a loopback port.
"""
