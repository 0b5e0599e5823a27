//! The client against real daemons. `CTXD_EXECUTABLE` or `PATH` must give the `ctxd` program.
#![cfg(unix)]

mod bodies;
mod connections;
mod continuations;
mod daemon;
mod executors;
mod proxy;
mod runner;
mod scenarios;
mod services;
mod streams;
