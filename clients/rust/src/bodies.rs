//! Puts a request on the wire, and makes the fitted one from the reply.

use serde_json::{Map, Value};

use crate::history::History;
use crate::v1::fitted_request::Form as FittedForm;
use crate::v1::model_request::Form;
use crate::v1::{self, Dialect, FitOptions, FittedRequest, ModelRequest, Prompt, Report, Splice};
use crate::{Call, Error, Result};

/// A request that fits.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Fitted<B> {
    /// What to send, in the form in which it was given.
    pub body: B,
    /// Its tokens.
    pub tokens: i32,
    /// The most tokens that it could have had.
    pub budget: i32,
    /// What changed, and why.
    pub report: Report,
    /// The turn's id, and the revision to append to. Zero without a conversation.
    pub revision: i32,
}

/// A request to a model: a provider's JSON as a [`Value`] or as bytes, or a typed [`Prompt`].
pub trait Body: Sync + 'static {
    /// The form in which it comes back.
    type Fitted: Send + 'static;

    #[doc(hidden)]
    const ACCEPTS_SPLICE: bool = false;

    #[doc(hidden)]
    fn form(&self) -> Form;

    #[doc(hidden)]
    fn history(&self) -> Option<History<'_>> {
        None
    }

    #[doc(hidden)]
    fn fitted(&self, form: FittedForm) -> Option<Self::Fitted>;
}

impl Body for Value {
    type Fitted = Value;
    const ACCEPTS_SPLICE: bool = true;

    fn form(&self) -> Form {
        Form::Body(to_json(self))
    }

    fn history(&self) -> Option<History<'_>> {
        History::of_value(self)
    }

    fn fitted(&self, form: FittedForm) -> Option<Value> {
        match form {
            FittedForm::Body(json) => serde_json::from_slice(&json).ok(),
            FittedForm::Splice(splice) if splice.unchanged => Some(self.clone()),
            FittedForm::Splice(splice) => spliced(self.as_object()?, &splice),
            FittedForm::Prompt(_) => None,
        }
    }
}

impl Body for [u8] {
    type Fitted = Vec<u8>;

    fn form(&self) -> Form {
        Form::Body(self.to_vec())
    }

    fn history(&self) -> Option<History<'_>> {
        History::of_json(self)
    }

    fn fitted(&self, form: FittedForm) -> Option<Vec<u8>> {
        let FittedForm::Body(json) = form else { return None };
        Some(json)
    }
}

impl Body for Prompt {
    type Fitted = Prompt;

    fn form(&self) -> Form {
        Form::Prompt(self.clone())
    }

    fn fitted(&self, form: FittedForm) -> Option<Prompt> {
        let FittedForm::Prompt(prompt) = form else { return None };
        Some(prompt)
    }
}

fn spliced(sent: &Map<String, Value>, splice: &Splice) -> Option<Value> {
    let own = sent.get(&splice.history_key)?;
    let mut others = serde_json::from_slice::<Vec<Value>>(&splice.entries).ok()?.into_iter();
    let history = splice.order.iter().map(|&index| match usize::try_from(index) {
        Ok(index) => own.get(index).cloned(),
        Err(_) => others.next(),
    });
    let mut body = with_history(sent, &splice.history_key, history.collect::<Option<Value>>()?);
    if !splice.fields.is_empty() {
        let marked = serde_json::from_slice::<Map<String, Value>>(&splice.fields).ok()?;
        body.as_object_mut()?.extend(marked);
    }
    Some(body)
}

/// A copy of the body with another history.
pub(crate) fn with_history(body: &Map<String, Value>, key: &str, mut history: Value) -> Value {
    let fields = body.iter().map(|(name, value)| {
        (name.clone(), if name == key { history.take() } else { value.clone() })
    });
    fields.collect()
}

pub(crate) fn to_json(value: &Value) -> Vec<u8> {
    serde_json::to_vec(value).expect("a Value has only text keys")
}

pub(crate) fn model_request(body: &(impl Body + ?Sized)) -> Option<ModelRequest> {
    Some(ModelRequest { form: Some(body.form()), ..Default::default() })
}

pub(crate) fn fit_options<B: Body + ?Sized>() -> Option<FitOptions> {
    Some(FitOptions { accept_splice: B::ACCEPTS_SPLICE, ..Default::default() })
}

pub(crate) fn fitted<B: Body + ?Sized>(
    sent: &B,
    reply: Option<FittedRequest>,
    report: Option<Report>,
    revision: i32,
) -> Result<Fitted<B::Fitted>> {
    let body = (reply.and_then(|reply| sent.fitted(reply.form?)))
        .ok_or_else(|| Error::malformed_reply("it does not give a request of the kind sent"))?;
    let report = report.unwrap_or_default();
    let budget = report.budget.as_ref().map_or(0, |budget| budget.tokens);
    Ok(Fitted { body, tokens: report.tokens_after, budget, report, revision })
}

macro_rules! model_setters {
    ($($request:ty),*) => {$(
        impl<'a, T: 'a> Call<'a, $request, T> {
            /// The model. Default: the one that the body names. It never changes the body.
            pub fn model(self, model: &str) -> Self {
                self.with(|call| call.request.get_or_insert_default().model = model.into())
            }

            /// The body's dialect. Default: it is recognised from the body and the model.
            pub fn dialect(self, dialect: Dialect) -> Self {
                self.with(|call| call.request.get_or_insert_default().set_dialect(dialect))
            }
        }
    )*};
}

macro_rules! fit_setters {
    ($($request:ty),*) => {$(
        impl<'a, T: 'a> Call<'a, $request, T> {
            /// The context window, in tokens. Default: the model's.
            pub fn window(self, tokens: i32) -> Self {
                self.options(|options| options.window = tokens)
            }

            /// The tokens to hold back for the reply. Default: the request's own maximum.
            pub fn max_output(self, tokens: i32) -> Self {
                self.options(|options| options.max_output_tokens = tokens)
            }

            /// The budget itself, in tokens. It overrides `window` and `max_output`.
            pub fn budget(self, tokens: i32) -> Self {
                self.options(|options| options.budget = tokens)
            }

            /// Whether to place the provider's cache markers. Default: only under economy.
            pub fn cache(self, cache: bool) -> Self {
                self.options(|options| options.cache = Some(cache))
            }

            /// Whether to cut also when that is cheaper. Default: as the setting `size.mode` says.
            pub fn economy(self, economy: bool) -> Self {
                self.options(|options| options.economy = Some(economy))
            }

            /// Whether a paste of the user's that cannot fit is sent as a preview. Default: true.
            pub fn shorten_user_text(self, shorten: bool) -> Self {
                self.options(|options| options.shorten_user_text = Some(shorten))
            }

            /// How the host marks who said what, besides the ways that ctxd knows.
            pub fn conventions(self, conventions: v1::Conventions) -> Self {
                self.options(|options| options.conventions = Some(conventions))
            }

            /// Sets any option of fitting.
            pub fn options(self, change: impl FnOnce(&mut FitOptions)) -> Self {
                self.with(|call| change(call.options.get_or_insert_default()))
            }
        }
    )*};
}

model_setters!(v1::CountRequest, v1::PrepareRequest, v1::TruncateRequest);
fit_setters!(v1::CreateBaseUrlRequest, v1::PrepareRequest, v1::TruncateRequest);
