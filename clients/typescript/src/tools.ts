/** The definitions of the context tools, in shapes that the providers' SDKs accept. */

type Schema = { type: "object"; [keyword: string]: unknown };
type Document = null | boolean | number | string | Document[] | { [key: string]: Document };
type Described = { name: string; description: string };

export interface ContextTool {
  anthropic: Described & { input_schema: Schema };
  "openai-chat": { type: "function"; function: Described & { parameters: Schema } };
  "openai-responses": Described & { type: "function"; parameters: Schema; strict: boolean };
  gemini: { functionDeclarations: Described[] };
  "bedrock-converse": { toolSpec: Described & { inputSchema: { json: Document } } };
}

/** MCP hosts put the server's name in front of a tool's, as in mcp__ctxd__context_read. */
export const CONTEXT_TOOL = /(?<![\p{L}\p{N}])context_(list|read|tail|grep|search)$/u;
