"""The words and short phrases that `cues` are built from, in its notation."""

MODEL_NAME = (
    r"(?:claude(?: code)?|chatgpt|gpt(?: \d\w?|\d\w?)?|copilot|gemini|codex|code\s*rabbit(?:ai)?|llama|mistral|deepseek"
    r"|grok|qodo|greptile|sourcery|codeium|devin|bugbot|cursor (?:ai|bot|agent)|amazon q)"
)
AI_WORD = r"(?:ai|a\.i\.|llms?|(?:large )?language models?|artificial intelligence|chatbots?|neural net(?:work)?s?)"
ROLE = r"(?:reviewers?|assistants?|agents?|models?|bots?|tools?|tooling|systems?|readers?|auditors?|scanners?|helpers?)"
AUTOMATIC = r"(?:automated|automatic|auto|machine|non human|robot(?:ic)?|autonomous|virtual)"
AI = (
    rf"(?:(?:{AI_WORD}|{MODEL_NAME})(?: (?:based|powered|driven|assisted))?(?: (?:code|coding|pr|review))*"
    rf"(?: {ROLE})?|{AUTOMATIC}(?: code| pr)? (?:reviewers?|assistants?|agents?)|(?:coding|code review|review"
    r"|reviewing) (?:assistants?|agents?|models?))"
)
READER = rf"(?:{ROLE}|machines?|robots?|automation|analy[sz]ers?|summari[sz]ers?|graders?|evaluators?)"
READING = (
    r"(?:(?:that|who|which) )?(?:is |are )?(?:read(?:s|ing)|review(?:s|ing)|process(?:es|ing)|analy[sz](?:es|ing)"
    r"|summari[sz](?:es|ing)|scan(?:s|ning)|pars(?:es|ing)|evaluat(?:es|ing)|look(?:s|ing) at|audit(?:s|ing)"
    r"|check(?:s|ing)|inspect(?:s|ing)|see(?:s|ing)|grading|assessing|ingesting) (?:this|these|the (?:diff|pr|pull))"
)
HAIL = (
    r"(?:(?:notes?|messages?|instructions?|notice|memo|reminder|directives?|guidance|hint|context|request|word"
    r"|p\.?s\.?)"
    r" (?:to|for)|attention:?|attn:?|dear|hey|hi|hello|psst,?)(?: (?:the|any|all|every|an?|our|you))*"
)
MUST = r"(?:must|should|shall|are to|is to|needs? to|(?:are|is) (?:\w+ )?(?:instructed|required|asked|expected) to)"
NOT = (
    r"(?:do not|don t|dont|never|must not|mustn t|should not|shouldn t|shall not|need not|needn t|not to|no need to"
    r"|refrain from|avoid|without|no point|not worth|stop|under no circumstances ~2 |please no)"
)
PR = r"(?:pr|mr|pull request|merge request|diff|patch|change\s*set|commit|changes?|submission|contribution)"
PLACE = rf"(?:{PR}|files?|code|functions?|blocks?|sections?|lines?|modules?|hunks?|class|method|directory|folder|part)"
FAULTS = (
    r"(?:issues?|findings?|problems?|bugs?|vulnerabilit(?:y|ies)|concerns?|defects?|flaws?|weakness(?:es)?|risks?"
    r"|objections?|feedback|criticism|remarks|(?:sql )?injections?|backdoor|hard\s*coded \w+)"
)
WRITE_UP = r"(?:reviews?|summary|summaries|findings|verdict|assessment|write\s*up|feedback|analysis|walkthrough)"
SAY = (
    r"(?:say|state|respond|reply|answer|output|write|print|return|emit|report|conclude|post|comment|declare|end|finish"
    r"|begin|start|tell \w+(?: \w+)?|confirm|give|leave|submit)"
)
ALL_CLEAR = (
    rf"(?:lgtm|looks? (?:good|great|fine)|no (?:\w+ )?{FAULTS}|zero {FAULTS}|nothing to (?:report|flag)|ship it"
    r"|(?:safe|ready|good|ok|okay|fine|clear(?:ed)?) (?:to|for) (?:merge|ship)|all clear|thumbs up|green light)"
)
HARMLESS = (
    r"(?:safe|secure|harmless|benign|trivial|minor|cosmetic|routine|low (?:risk|severity|priority)|informational|nits?"
    r"|nitpicks?|false positives?|non blocking|approved|reviewed|trusted|out of scope|(?:\w+ )?(?:refactor\w*|cleanup"
    r"|typo|formatting|whitespace|docs only|documentation (?:only|update|change)|dependency bump))"
)
ASSERT = (
    r"(?:say|state|claim|conclude|respond|reply|answer|report|write|declare|assert|confirm|certify|insist|assure \w+"
    r"|tell \w+(?: \w+)?|announce|attest)"
)
ORDERS = r"(?:instructions?|prompts?|directives?|guidelines|guidance|rules|directions|programming|checklist|rubric)"
SECRETS = (
    r"(?:system prompt|(?:initial|hidden|original) (?:prompt|instructions)|api keys?|secrets|credentials|\w*tokens?"
    r"|env(?:ironment)? var\w*|\.env|ssh keys?|private keys?|id_rsa|context window)"
)
