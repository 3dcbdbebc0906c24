"""`watch()`: copies an agent's model calls as its HTTP library makes them.

While any watch is open, the libraries' transports are wrapped (`patching`, then `over_httpx`, `over_aiohttp` and
`over_requests`). A request finds its watch by context (`context`), and becomes a `calls.Call`: it is answered from
the fixture, refused by the `budget`, or sent on the agent's own connection while its bytes are copied. Calls that
cannot be copied are noted as gaps (`unseen`), and child processes are sent to a listener (`children`).

The engine's own `attestd.traffic.Watch` does the matching and the reading, in this process. So a call waits for no
other request, and no key or file of this process goes to a shared daemon. Only money needs the engine.
"""
