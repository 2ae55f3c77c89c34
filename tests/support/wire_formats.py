"""How each provider's API frames a request and a reply, and what the real service refuses."""

import hashlib
import itertools
import json

_serials = itertools.count()


def text_of(content):
    return content if isinstance(content, str) else "".join(part.get("text", "") for part in content or ())


def _event(kind, **fields):
    return f"event: {kind}\ndata: {json.dumps({'type': kind, **fields})}\n\n".encode()


def _signature(thought):
    return hashlib.sha256(thought.encode()).hexdigest()


class Chat:
    """OpenAI's chat completions."""

    def messages(self, body):
        return [(message["role"], text_of(message.get("content"))) for message in body["messages"]]

    def tools(self, body):
        return [tool["function"]["name"] for tool in body.get("tools", [])]

    def refusal(self, body):
        return None

    def opening(self, reply):
        return self._chunk({"role": "assistant", "content": reply.text})

    def breaking(self):
        return b""

    def ending(self, reply):
        calls = [
            {"index": index, "id": f"call_{next(_serials)}", "type": "function"}
            | {"function": {"name": tool, "arguments": json.dumps(arguments)}}
            for index, (tool, arguments) in enumerate(reply.calls)
        ]
        usage = {"prompt_tokens": 100, "completion_tokens": 10, "total_tokens": 110}
        return self._chunk({"tool_calls": calls} if calls else {}, reply.finish, usage) + b"data: [DONE]\n\n"

    def _chunk(self, delta, finish=None, usage=None):
        choice = {"index": 0, "delta": delta, "finish_reason": finish}
        return f"data: {json.dumps({'id': 'scripted', 'choices': [choice], 'usage': usage})}\n\n".encode()


class Messages:
    """Anthropic's Messages. Every reply thinks first."""

    def blocks(self, message):
        content = message["content"]
        return [{"type": "text", "text": content}] if isinstance(content, str) else content

    def messages(self, body):
        found = [("system", text_of(body.get("system")))]
        for message in body["messages"]:
            for block in self.blocks(message):
                if block["type"] == "tool_result":
                    found.append(("tool", text_of(block["content"])))
                elif block["type"] == "text":
                    found.append((message["role"], block["text"]))
        return found

    def tools(self, body):
        return [tool["name"] for tool in body.get("tools", [])]

    def refusal(self, body):
        open_calls = set()
        for message in body["messages"]:
            blocks = self.blocks(message)
            if not blocks or any(block["type"] == "text" and not block["text"].strip() for block in blocks):
                return "text content blocks must be non-empty"
            if any(each["signature"] != _signature(each["thinking"]) for each in blocks if each["type"] == "thinking"):
                return "invalid signature in thinking block"
            if open_calls != {block["tool_use_id"] for block in blocks if block["type"] == "tool_result"}:
                return "each tool_use must have its tool_result in the next message"
            open_calls = {block["id"] for block in blocks if block["type"] == "tool_use"}
        return "the conversation must end with a user message" if body["messages"][-1]["role"] != "user" else None

    def opening(self, reply):
        usage = {"input_tokens": 100, "output_tokens": 0}
        thought = f"thought {next(_serials)}"
        start = _event("message_start", message={"id": "scripted", "role": "assistant", "content": [], "usage": usage})
        deltas = [{"type": "thinking_delta", "thinking": thought}]
        deltas += [{"type": "signature_delta", "signature": _signature(thought)}]
        start += self._block(0, {"type": "thinking", "thinking": ""}, *deltas)
        for index, (text, _) in enumerate(reply.blocks, 1):
            start += self._block(index, {"type": "text", "text": ""}, {"type": "text_delta", "text": text})
        return start

    def breaking(self):
        return _event("error", error={"type": "overloaded_error", "message": "Overloaded"})

    def ending(self, reply):
        end = b""
        for index, (tool, arguments) in enumerate(reply.calls, len(reply.blocks) + 1):
            block = {"type": "tool_use", "id": f"toolu_{next(_serials)}", "name": tool, "input": {}}
            end += self._block(index, block, {"type": "input_json_delta", "partial_json": json.dumps(arguments)})
        reason = {"stop": "end_turn", "length": "max_tokens", "pause": "pause_turn"}.get(reply.finish)
        delta = {"stop_reason": "tool_use" if reply.calls else reason}
        return end + _event("message_delta", delta=delta, usage={"output_tokens": 10}) + _event("message_stop")

    def _block(self, index, block, *deltas):
        middle = b"".join(_event("content_block_delta", index=index, delta=delta) for delta in deltas)
        start = _event("content_block_start", index=index, content_block=block)
        return start + middle + _event("content_block_stop", index=index)


class Responses:
    """OpenAI's Responses, which Codex speaks too. Every reply that says or does something reasons first."""

    def messages(self, body):
        found = [("system", body.get("instructions") or "")]
        for item in body["input"]:
            if item.get("type") == "function_call_output":
                found.append(("tool", text_of(item["output"])))
            elif "role" in item:
                found.append((item["role"], text_of(item["content"])))
        return found

    def tools(self, body):
        return [tool["name"] for tool in body.get("tools", [])]

    def refusal(self, body):
        items = body["input"]
        calls, outputs = (
            {item["call_id"] for item in items if item.get("type") == kind}
            for kind in ("function_call", "function_call_output")
        )
        if calls != outputs:
            return "no tool output found for a function call"
        for item, following in itertools.pairwise([*items, {}]):
            is_followed = following.get("type") == "function_call" or following.get("role") == "assistant"
            if item.get("type") == "reasoning" and not is_followed:
                return "an item of type 'reasoning' was provided without its required following item"
        return None

    def opening(self, reply):
        start = _event("response.created", response={"id": "scripted"})
        if reply.blocks or reply.calls:
            start += self._item(0, {"type": "reasoning", "id": f"rs_{next(_serials)}", "encrypted_content": "x"})
        for index, (text, phase) in enumerate(reply.blocks, 1):
            item = {"type": "message", "id": f"msg_{next(_serials)}", "role": "assistant", "phase": phase}
            delta = _event("response.output_text.delta", output_index=index, content_index=0, delta=text)
            start += self._item(index, item, delta, content=[{"type": "output_text", "text": text}])
        return start

    def breaking(self):
        return _event("error", code="server_error", message="The server is overloaded")

    def ending(self, reply):
        end = b""
        for index, (tool, arguments) in enumerate(reply.calls, len(reply.blocks) + 1):
            serial = next(_serials)
            item = {"type": "function_call", "id": f"fc_{serial}", "call_id": f"call_{serial}", "name": tool}
            if "/" in tool:  # Codex keeps each MCP server's tools in a namespace.
                item["namespace"], item["name"] = tool.split("/")
            end += self._item(index, item | {"arguments": ""}, arguments=json.dumps(arguments))
        response = {"id": "scripted", "status": "completed", "end_turn": reply.finish != "pause"}
        response["usage"] = {"input_tokens": 100, "output_tokens": 10, "total_tokens": 110}
        if reply.finish == "length":
            response |= {"status": "incomplete", "incomplete_details": {"reason": "max_output_tokens"}}
        return end + _event(f"response.{response['status']}", response=response)

    def _item(self, index, item, middle=b"", **finished):
        added = _event("response.output_item.added", output_index=index, item=item)
        return added + middle + _event("response.output_item.done", output_index=index, item=item | finished)


BY_PATH = {"completions": Chat(), "messages": Messages(), "responses": Responses()}
