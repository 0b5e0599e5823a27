//! File context and edit history.

use std::collections::BTreeMap;
use std::path::{self, Path};

use crate::v1::*;
use crate::{Call, Client, Conversation, Replies};

impl Conversation {
    /// Records that the agent has just read, written or edited a file.
    pub fn record_file(
        &self,
        path: impl AsRef<Path>,
        source: RecordSource,
    ) -> Call<'static, RecordFileRequest, FileStatus> {
        let request = RecordFileRequest {
            conversation_id: self.id.clone(),
            workspace: self.workspace.clone(),
            path: path_text(path.as_ref()),
            source: source.into(),
            ..Default::default()
        };
        self.client.call(request).map(|reply| reply.file.unwrap_or_default())
    }

    /// Says that the agent is about to write a file, so that the change is not the user's.
    pub fn announce_write(
        &self,
        path: impl AsRef<Path>,
    ) -> Call<'static, AnnounceWriteRequest, ()> {
        let request = AnnounceWriteRequest {
            conversation_id: self.id.clone(),
            workspace: self.workspace.clone(),
            path: path_text(path.as_ref()),
            ..Default::default()
        };
        self.client.call(request).map(drop)
    }

    /// Passes on a watcher's event. Its `change` may hold the content of an unsaved buffer.
    pub fn report_file_change(
        &self,
        path: impl AsRef<Path>,
    ) -> Call<'static, ReportFileChangeRequest, Option<FileStatus>> {
        let request = ReportFileChangeRequest {
            conversation_id: self.id.clone(),
            workspace: self.workspace.clone(),
            path: path_text(path.as_ref()),
            change: None,
        };
        self.client.call(request).map(|reply| reply.file)
    }

    /// Whether the model's copy of each file is current, changed, deleted or evicted.
    pub fn file_states(&self) -> Call<'static, GetFileStatesRequest, BTreeMap<String, FileState>> {
        (self.files())
            .map(|reply| reply.files.iter().map(|file| (file.path.clone(), file.state())).collect())
    }

    /// The tracked files, with their states, dates and lines.
    pub fn files(&self) -> Call<'static, GetFileStatesRequest, GetFileStatesResponse> {
        self.client.call(GetFileStatesRequest {
            conversation_id: self.id.clone(),
            workspace: self.workspace.clone(),
            ..Default::default()
        })
    }

    /// All the tracked files, and then those that change.
    pub fn watch_files(&self) -> Replies<WatchFilesRequest, WatchFilesResponse> {
        self.client.stream(WatchFilesRequest {
            conversation_id: self.id.clone(),
            workspace: self.workspace.clone(),
        })
    }

    /// The files that the user has changed since the last call.
    pub fn take_recently_modified(&self) -> Call<'static, TakeFileSetRequest, Vec<String>> {
        self.take(FileSet::RecentlyModified)
    }

    /// The files that the agent has written since the last call.
    pub fn take_checkpoint_possible(&self) -> Call<'static, TakeFileSetRequest, Vec<String>> {
        self.take(FileSet::CheckpointPossible)
    }

    fn take(&self, set: FileSet) -> Call<'static, TakeFileSetRequest, Vec<String>> {
        let request = TakeFileSetRequest {
            conversation_id: self.id.clone(),
            workspace: self.workspace.clone(),
            set: set.into(),
            ..Default::default()
        };
        self.client.call(request).map(|reply| reply.paths)
    }

    /// A text for the model on what has changed since it saw it. Empty if nothing has.
    pub fn file_notice(&self) -> Call<'static, GetFileNoticeRequest, String> {
        let request = GetFileNoticeRequest {
            conversation_id: self.id.clone(),
            workspace: self.workspace.clone(),
            ..Default::default()
        };
        self.client.call(request).map(|reply| reply.text)
    }

    /// Has `prepare` tell the model of each change once, at the end of the request.
    pub fn set_file_notices(&self, enabled: bool) -> Call<'static, SetFileNoticesRequest, ()> {
        let request = SetFileNoticesRequest {
            conversation_id: self.id.clone(),
            workspace: self.workspace.clone(),
            enabled,
        };
        self.client.call(request).map(drop)
    }
}

impl Client {
    /// Records LSP's `contentChanges` to a document. Columns are in UTF-16 code units.
    ///
    /// It gives false if the file is left out, as those that usually hold secrets are.
    pub fn record_edit(
        &self,
        workspace: impl AsRef<Path>,
        path: impl AsRef<Path>,
        changes: impl IntoIterator<Item = TextChange>,
    ) -> Call<'static, RecordEditRequest, bool> {
        let request = RecordEditRequest {
            workspace: root_text(workspace.as_ref()),
            path: path_text(path.as_ref()),
            changes: changes.into_iter().collect(),
            ..Default::default()
        };
        self.call(request).map(|reply| reply.recorded)
    }

    /// Records a finished edit, without the rest of its document.
    pub fn record_excerpt(
        &self,
        workspace: impl AsRef<Path>,
        path: impl AsRef<Path>,
        excerpt: EditExcerpt,
    ) -> Call<'static, RecordEditRequest, bool> {
        self.record_edit(workspace, path, []).with(|request| request.excerpt = Some(excerpt))
    }

    /// Forgets a document's text, and keeps its edits.
    pub fn close_document(
        &self,
        workspace: impl AsRef<Path>,
        path: impl AsRef<Path>,
    ) -> Call<'static, CloseDocumentRequest, ()> {
        let (workspace, path) = (root_text(workspace.as_ref()), path_text(path.as_ref()));
        self.call(CloseDocumentRequest { workspace, path }).map(drop)
    }

    /// The edits that matter most at a cursor, whose line is from 0.
    pub fn edit_context(
        &self,
        workspace: impl AsRef<Path>,
        path: impl AsRef<Path>,
        line: i32,
    ) -> Call<'static, GetEditContextRequest, GetEditContextResponse> {
        self.call(GetEditContextRequest {
            workspace: root_text(workspace.as_ref()),
            path: path_text(path.as_ref()),
            line: Some(line),
            ..Default::default()
        })
    }

    /// Forgets the edits and the text of a file; or, with an empty `path`, of all.
    pub fn clear_edits(
        &self,
        workspace: impl AsRef<Path>,
        path: impl AsRef<Path>,
    ) -> Call<'static, ClearEditsRequest, ()> {
        let (workspace, path) = (root_text(workspace.as_ref()), path_text(path.as_ref()));
        self.call(ClearEditsRequest { workspace, path }).map(drop)
    }
}

impl Call<'static, RecordEditRequest, bool> {
    /// The whole text before these changes. It is needed once for each document.
    pub fn before(self, text: &str) -> Self {
        self.with(|request| request.before = Some(text.into()))
    }
}

pub(crate) fn path_text(path: &Path) -> String {
    path.to_string_lossy().into_owned()
}

/// The daemon has another working folder than its caller.
pub(crate) fn root_text(folder: &Path) -> String {
    let text = path_text(folder);
    match path::absolute(folder) {
        Ok(absolute) if !text.starts_with("file://") => path_text(&absolute),
        _ => text,
    }
}
