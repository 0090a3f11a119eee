-- How a card words the call, and what led to it. Without a wording, the card lists every argument.
ALTER TABLE proposals ADD COLUMN wording TEXT NOT NULL DEFAULT '{}';
ALTER TABLE proposals ADD COLUMN background TEXT NOT NULL DEFAULT '{}';

-- A whole diff shows what a file tool's arguments say.
UPDATE proposals SET wording = '{"shown":["path","content","old","new"]}'
WHERE state IN ('pending', 'approved', 'running') AND tool IN ('file_write', 'file_edit') AND diff != '' AND NOT instr(diff, '[The diff is cut here');

-- Foreign text suspends the grants of the outward tools: these, runbooks, and those of MCP servers.
UPDATE proposals SET wording = '{"taint_beats_grant":true}'
WHERE state = 'pending' AND agent NOT GLOB 'run:*' AND (tool IN ('http_request', 'send_message') OR tool GLOB 'runbook_*' OR tool GLOB '*__*');
