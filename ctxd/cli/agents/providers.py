"""The variables that name each provider's base URL, and where its SDK goes without them."""

from ctxd.cli.agents.launch import Variables

ANTHROPIC = Variables(("ANTHROPIC_BASE_URL",), "https://api.anthropic.com")
OPENAI = Variables(("OPENAI_BASE_URL", "OPENAI_API_BASE"), "https://api.openai.com/v1")
GEMINI = Variables(("GOOGLE_GEMINI_BASE_URL",), "https://generativelanguage.googleapis.com")
OPENROUTER = Variables(("OPENROUTER_API_BASE",), "https://openrouter.ai/api/v1")

LITELLM = (
    OPENAI,
    OPENROUTER,
    Variables(("ANTHROPIC_API_BASE", *ANTHROPIC.names), ANTHROPIC.default),
    Variables(("GEMINI_API_BASE",), f"{GEMINI.default}/v1beta"),
    Variables(("OLLAMA_API_BASE",), "http://localhost:11434"),
)
