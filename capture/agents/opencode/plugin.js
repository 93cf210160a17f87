// Pilot's plugin for OpenCode. `pilot-memory connect` replaces this file, and `disconnect` removes it.
// It turns OpenCode's events into the payloads of Pilot's hook, and passes on what the hook answers.
import { execFile } from "node:child_process"
import { existsSync } from "node:fs"
import { homedir } from "node:os"
import { join, resolve } from "node:path"

const COMMANDS = PILOT_COMMANDS
const WAIT_MS = 1000
const START_AND_END_MS = 3000
const MAX_ANSWER_BYTES = 64 << 10
const SIDE_REQUESTS = ["title", "summary", "compaction"] // these may go to another model than the session's
const ADDRESS_VARIABLES = { "@ai-sdk/anthropic": "ANTHROPIC_BASE_URL", "@ai-sdk/openai": "OPENAI_BASE_URL" }

// Resolves to what the hook printed, or to "" if it fails or is late.
function runHook(line, payload, variables, milliseconds) {
  return new Promise((done) => {
    const env = { ...process.env, ...variables }
    const options = { env, timeout: milliseconds, killSignal: "SIGKILL", maxBuffer: MAX_ANSWER_BYTES }
    const child = execFile("/bin/sh", ["-c", line], options, (error, output) => done(error ? "" : output))
    child.stdin.on("error", () => {}) // most hook lines end without reading it
    child.stdin.end(JSON.stringify(payload))
    setTimeout(done, milliseconds, "").unref()
  })
}

function parseAnswer(output) {
  const asText = (value) => (typeof value === "string" ? value : "")
  try {
    const answer = JSON.parse(output)
    return { hint: asText(answer.hookSpecificOutput?.additionalContext), notice: asText(answer.systemMessage) }
  } catch {
    return { hint: "", notice: "" }
  }
}

// The path by which Pilot knows a session: see database.py.
function transcriptPath(id) {
  const { OPENCODE_DB, XDG_DATA_HOME } = process.env
  if (OPENCODE_DB === ":memory:") return ""
  const folder = join(XDG_DATA_HOME || join(homedir(), ".local/share"), "opencode")
  return resolve(folder, OPENCODE_DB || "opencode.db", id)
}

// Where a request goes, which OpenCode records nowhere: see accounts.py.
function accountVariables({ provider, model }) {
  const { baseURL, apiKey = provider.key, headers, queryParams } = provider.options
  const hasOwnTransport = Object.values(provider.options).some((value) => typeof value === "function")
  const login = hasOwnTransport ? "plugin" : provider.source === "api" ? "stored" : ""
  const secrets = JSON.stringify({ apiKey, queryParams, headers: { ...headers, ...model.headers } })
  return {
    PILOT_OPENCODE_PROVIDER: model.providerID,
    PILOT_OPENCODE_SDK: model.api.npm,
    PILOT_OPENCODE_ADDRESS: baseURL || model.api.url || process.env[ADDRESS_VARIABLES[model.api.npm]] || "",
    PILOT_OPENCODE_MODEL: model.api.id,
    PILOT_OPENCODE_LOGIN: login,
    PILOT_OPENCODE_KEY: login || secrets === '{"headers":{}}' ? "" : secrets,
  }
}

function addText(message, parts, text, flags) {
  const id = `${parts.at(-1).id}p` // parts are ordered by their ids
  if (text) parts.push({ id, sessionID: message.sessionID, messageID: message.id, type: "text", text, ...flags })
}

// An exception in a hook would fail the user's prompt or tool call.
function neverFailing(hooks) {
  const guard = (hook) => (input, output) => hook(input, output).catch(() => {})
  return Object.fromEntries(Object.entries(hooks).map(([name, hook]) => [name, guard(hook)]))
}

export const Pilot = async ({ client }) => {
  if (!existsSync(COMMANDS.server[0])) return {} // it is a container's Pilot, or one that was removed
  const sessions = new Map() // those that have had a prompt in this process, by id
  let turnEnded // the latest Stop, which OpenCode does not wait for

  async function findSession(id) {
    if (!sessions.has(id)) {
      const { data } = await client.session.get({ path: { id }, signal: AbortSignal.timeout(START_AND_END_MS) })
      const parent = data.parentID && (await findSession(data.parentID))
      const session = { id, folder: data.directory, isSubagent: Boolean(parent), account: {} }
      session.root = parent ? parent.root : session
      sessions.set(id, session)
    }
    return sessions.get(id)
  }

  async function tell(session, event, fields = {}, milliseconds = WAIT_MS, line = COMMANDS.hook) {
    const { root } = session
    const payload = {
      session_id: root.id,
      hook_event_name: event,
      cwd: session.folder,
      transcript_path: transcriptPath(root.id),
      agent_id: session.isSubagent ? session.id : "",
      ...fields,
    }
    return parseAnswer(await runHook(line, payload, root.account, milliseconds))
  }

  // Keeps the opening note for the session's requests, and returns the line for the user.
  async function start(session, source) {
    const event = session.isSubagent ? "SubagentStart" : "SessionStart"
    const { hint, notice } = await tell(session, event, { source }, START_AND_END_MS)
    session.opening = hint
    return notice
  }

  return neverFailing({
    async config(config) {
      config.mcp = { pilot: { type: "local", command: COMMANDS.server }, ...config.mcp }
    },

    // The message will have the command's template, so this keeps what the user typed.
    async "command.execute.before"({ command, arguments: words }, { parts }) {
      const template = parts.find((part) => part.type === "text")
      if (template) template.metadata = { ...template.metadata, pilotTyped: `/${command} ${words}`.trim() }
    },

    async "chat.message"({ sessionID }, { message, parts }) {
      const session = await findSession(sessionID)
      const typed = parts.filter((part) => part.type === "text" && !part.synthetic && !part.ignored)
      const prompt = typed.map((part) => part.metadata?.pilotTyped ?? part.text).join("\n")
      const openingNotice = session.opening === undefined ? await start(session, "startup") : ""
      if (session.isSubagent) return
      const { hint, notice } = await tell(session, "UserPromptSubmit", { prompt }, START_AND_END_MS) // the first may wait
      addText(message, parts, hint, { synthetic: true })
      addText(message, parts, `${openingNotice} ${notice}`.trim(), { ignored: true })
    },

    // What is added here is not stored, and does not reach the model that writes titles.
    async "experimental.chat.messages.transform"(_, { messages }) {
      const { info, parts } = messages.find((message) => message.info.role === "user")
      addText(info, parts, sessions.get(info.sessionID).opening, { synthetic: true })
    },

    async "chat.params"(request) {
      const session = await findSession(request.sessionID)
      if (session.isSubagent || SIDE_REQUESTS.includes(request.agent)) return
      const earlier = session.account
      session.account = {} // so that an account which cannot be read is not taken for the earlier one
      session.account = accountVariables(request)
      if (JSON.stringify(session.account) !== JSON.stringify(earlier)) await tell(session, "AccountChosen")
    },

    async "tool.execute.after"({ tool, sessionID, args }, result) {
      if (tool !== "bash" && tool !== "read") return
      const session = await findSession(sessionID)
      const isShell = tool === "bash"
      const fields = isShell
        ? { tool_name: "Bash", tool_input: { command: args.command }, tool_response: result.output }
        : { tool_name: "Read", tool_input: { file_path: resolve(session.folder, args.filePath) } }
      fields.cwd = resolve(session.folder, args.workdir ?? ".")
      const line = isShell ? COMMANDS.afterShell : COMMANDS.afterRead
      const { hint } = await tell(session, "PostToolUse", fields, WAIT_MS, line)
      if (!hint) return
      result.metadata.pilotAdded = `\n\n${hint}` // by which the reader takes it off again
      result.output += result.metadata.pilotAdded
    },

    async "experimental.session.compacting"({ sessionID }) {
      const session = await findSession(sessionID)
      await tell(session, "PreCompact")
      await start(session, "compact")
    },

    async event({ event }) {
      const session = event.type === "session.idle" && sessions.get(event.properties.sessionID)
      if (session) await (turnEnded = tell(session, session.isSubagent ? "SubagentStop" : "Stop"))
    },

    async dispose() {
      await turnEnded
      const roots = [...sessions.values()].filter((session) => !session.isSubagent)
      await Promise.all(roots.map((session) => tell(session, "SessionEnd", {}, START_AND_END_MS)))
    },
  })
}
