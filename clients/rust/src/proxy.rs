//! Base URLs, through which any SDK has its requests fitted.

use std::path::Path;

use crate::v1::*;
use crate::workspace::root_text;
use crate::{Call, Client};

impl Client {
    /// What to give an SDK in the place of `upstream`, the base URL that it would have had.
    ///
    /// An on-demand daemon stays up while this process lives.
    pub fn base_url(&self, upstream: &str) -> Call<'static, CreateBaseUrlRequest, String> {
        let request = CreateBaseUrlRequest {
            upstream: upstream.into(),
            owner_pid: std::process::id().try_into().unwrap_or(0),
            ..Default::default()
        };
        self.call(request).map(|reply| reply.base_url.unwrap_or_default().url)
    }

    /// A page of the base URLs.
    pub fn base_urls(&self) -> Call<'static, ListBaseUrlsRequest, ListBaseUrlsResponse> {
        self.call(ListBaseUrlsRequest::default())
    }

    /// Makes a base URL, given whole or by its id, stop working. Gives whether there was one.
    pub fn revoke_base_url(&self, base_url: &str) -> Call<'static, RevokeBaseUrlRequest, bool> {
        self.call(RevokeBaseUrlRequest { base_url: base_url.into() }).map(|reply| reply.revoked)
    }
}

impl<'a, T: 'a> Call<'a, CreateBaseUrlRequest, T> {
    /// The conversation of every request. Default: it is found from each request's history.
    pub fn conversation(self, id: &str) -> Self {
        self.with(|call| call.conversation_id = id.into())
    }

    /// The model to count for. Default: the one in each request.
    pub fn model(self, model: &str) -> Self {
        self.with(|call| call.model = model.into())
    }

    /// The folder that the conversations' files are in.
    pub fn workspace(self, folder: impl AsRef<Path>) -> Self {
        self.with(|call| call.workspace = root_text(folder.as_ref()))
    }
}
