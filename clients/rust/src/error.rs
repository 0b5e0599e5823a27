//! The one error type, and its translation from the wire.

use std::collections::HashMap;
use std::error::Error as _;
use std::{fmt, iter};

use tonic::{Code, Status};
use tonic_types::StatusExt;

/// The result of any call.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a call failed.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Error {
    /// The class of the failure.
    pub kind: ErrorKind,
    /// The stable name of the cause, such as `CONVERSATION_NOT_FOUND`.
    pub reason: String,
    /// What is wrong, and what to do.
    pub message: String,
    /// Figures that go with the reason, such as `needed` and `budget`.
    pub details: HashMap<String, String>,
}

/// The class of a failure. Each stands for a gRPC status code.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The request is wrong, and will stay wrong if it is sent again.
    InvalidArgument,
    /// The request names something that does not exist.
    NotFound,
    /// The request would replace something that exists.
    AlreadyExists,
    /// The request is well formed, but the present state does not allow it.
    FailedPrecondition,
    /// Text that must stay is larger than the budget. `details` has `needed` and `budget`.
    CannotFit,
    /// Another writer came first.
    Aborted,
    /// The request is past a limit of size, storage or rate.
    ResourceExhausted,
    /// The caller may not do this.
    PermissionDenied,
    /// The token is missing or wrong.
    Unauthenticated,
    /// The daemon, its database or a summariser cannot be reached. A retry may work.
    Unavailable,
    /// The call took longer than its time-out.
    DeadlineExceeded,
    /// Stored data is damaged.
    DataLoss,
    /// A fault in ctxd.
    Internal,
}

const CODES: [(ErrorKind, Code, &str); 12] = {
    use ErrorKind::*;
    [
        (InvalidArgument, Code::InvalidArgument, "INVALID_ARGUMENT"),
        (NotFound, Code::NotFound, "NOT_FOUND"),
        (AlreadyExists, Code::AlreadyExists, "ALREADY_EXISTS"),
        (FailedPrecondition, Code::FailedPrecondition, "FAILED_PRECONDITION"),
        (CannotFit, Code::OutOfRange, "OUT_OF_RANGE"),
        (Aborted, Code::Aborted, "ABORTED"),
        (ResourceExhausted, Code::ResourceExhausted, "RESOURCE_EXHAUSTED"),
        (PermissionDenied, Code::PermissionDenied, "PERMISSION_DENIED"),
        (Unauthenticated, Code::Unauthenticated, "UNAUTHENTICATED"),
        (Unavailable, Code::Unavailable, "UNAVAILABLE"),
        (DeadlineExceeded, Code::DeadlineExceeded, "DEADLINE_EXCEEDED"),
        (DataLoss, Code::DataLoss, "DATA_LOSS"),
    ]
};

const UNREACHABLE: &str = "UNREACHABLE";

impl ErrorKind {
    /// The name of its gRPC status code, such as `NOT_FOUND`.
    pub fn code(self) -> &'static str {
        CODES.iter().find(|row| row.0 == self).map_or("INTERNAL", |row| row.2)
    }

    fn of(code: Code) -> Self {
        CODES.iter().find(|row| row.1 == code).map_or(Self::Internal, |row| row.0)
    }
}

impl Error {
    pub(crate) fn new(kind: ErrorKind, reason: &str, message: impl Into<String>) -> Self {
        Self { kind, reason: reason.into(), message: message.into(), details: HashMap::new() }
    }

    pub(crate) fn too_old(what: &str) -> Self {
        let problem =
            format!("{what} is older than this client. Upgrade ctxd, and run `ctxd stop`.");
        Self::new(ErrorKind::FailedPrecondition, "DAEMON_TOO_OLD", problem)
    }

    pub(crate) fn too_large(what: &str, reason: &str, limit: usize) -> Self {
        let problem = format!("The {what} is over the limit of {} MiB. Send less.", limit >> 20);
        let details = HashMap::from([("limit".into(), limit.to_string())]);
        Self { details, ..Self::new(ErrorKind::ResourceExhausted, reason, problem) }
    }

    pub(crate) fn malformed_reply(cause: impl fmt::Display) -> Self {
        let problem = format!("The daemon's reply cannot be read: {cause}.");
        Self::new(ErrorKind::Internal, "MALFORMED_REPLY", problem)
    }

    pub(crate) fn is_lost_connection(&self) -> bool {
        self.reason == UNREACHABLE
    }

    pub(crate) fn from_status(status: Status) -> Self {
        let (code, kind) = (status.code(), ErrorKind::of(status.code()));
        if let Some(info) = status.get_details_error_info() {
            return Self {
                details: info.metadata,
                ..Self::new(kind, &info.reason, status.message())
            };
        }
        // tonic gives a broken connection one of several codes, but always a source.
        if status.source().is_some() || matches!(code, Code::Unavailable | Code::Cancelled) {
            let cause = status.source().map_or(status.message().into(), root_cause);
            let problem = format!("Cannot reach the daemon: {cause}");
            return Self::new(ErrorKind::Unavailable, UNREACHABLE, problem);
        }
        match code {
            Code::Unimplemented => Self::too_old("The daemon"),
            _ => Self::new(kind, kind.code(), status.message()),
        }
    }
}

pub(crate) fn root_cause(error: &dyn std::error::Error) -> String {
    let root = iter::successors(Some(error), |&error| error.source()).last();
    root.unwrap_or(error).to_string()
}

impl fmt::Display for Error {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.message)
    }
}

impl std::error::Error for Error {}
