"""One module for each proto file that has a service, with a class of the service's name.

The class is built from the `Core` on first use. Each method is named for its RPC in snake case,
takes `(request, caller)`, validates, calls and converts. A plain method runs on a worker thread;
an `async` one runs on the event loop and must not block it. A server stream is an async generator,
and a client stream arrives as an async iterator.
"""
