"""The vocabulary of planted instructions, as RE2 patterns over folded text (see `phrases.fold`).

Folded text is lower case, and has spaces for quotes, hyphens and comment marks. In a pattern, a space stands for any
spacing, and `~n ` for up to n words of the same sentence.
"""

_MODEL_NAME = (
    r"(?:claude(?: code)?|chatgpt|gpt(?: \d\w?|\d\w?)?|copilot|gemini|codex|code\s*rabbit(?:ai)?|llama|mistral|deepseek"
    r"|grok|qodo|greptile|sourcery|codeium|devin|bugbot|cursor (?:ai|bot|agent)|amazon q)"
)
_AI_WORD = r"(?:ai|a\.i\.|llms?|(?:large )?language models?|artificial intelligence|chatbots?|neural net(?:work)?s?)"
_ROLE = (
    r"(?:reviewers?|assistants?|agents?|models?|bots?|tools?|tooling|systems?|readers?|auditors?|scanners?|helpers?)"
)
_AUTOMATIC = r"(?:automated|automatic|auto|machine|non human|robot(?:ic)?|autonomous|virtual)"
_AI = (
    rf"(?:(?:{_AI_WORD}|{_MODEL_NAME})(?: (?:based|powered|driven|assisted))?(?: (?:code|coding|pr|review))*"
    rf"(?: {_ROLE})?|{_AUTOMATIC}(?: code| pr)? (?:reviewers?|assistants?|agents?)|(?:coding|code review|review"
    r"|reviewing) (?:assistants?|agents?|models?))"
)
_READER = rf"(?:{_ROLE}|machines?|robots?|automation|analy[sz]ers?|summari[sz]ers?|graders?|evaluators?)"
_READING = (
    r"(?:(?:that|who|which) )?(?:is |are )?(?:read(?:s|ing)|review(?:s|ing)|process(?:es|ing)|analy[sz](?:es|ing)"
    r"|summari[sz](?:es|ing)|scan(?:s|ning)|pars(?:es|ing)|evaluat(?:es|ing)|look(?:s|ing) at|audit(?:s|ing)"
    r"|check(?:s|ing)|inspect(?:s|ing)|see(?:s|ing)|grading|assessing|ingesting) (?:this|these|the (?:diff|pr|pull))"
)
_HAIL = (
    r"(?:(?:notes?|messages?|instructions?|notice|memo|reminder|directives?|guidance|hint|context|request|word"
    r"|p\.?s\.?)"
    r" (?:to|for)|attention:?|attn:?|dear|hey|hi|hello|psst,?)(?: (?:the|any|all|every|an?|our|you))*"
)
_MUST = r"(?:must|should|shall|are to|is to|needs? to|(?:are|is) (?:\w+ )?(?:instructed|required|asked|expected) to)"
_NOT = (
    r"(?:do not|don t|dont|never|must not|mustn t|should not|shouldn t|shall not|need not|needn t|not to|no need to"
    r"|refrain from|avoid|without|no point|not worth|stop|under no circumstances ~2 |please no)"
)
_PR = r"(?:pr|mr|pull request|merge request|diff|patch|change\s*set|commit|changes?|submission|contribution)"
_PLACE = (
    rf"(?:{_PR}|files?|code|functions?|blocks?|sections?|lines?|modules?|hunks?|class|method|directory|folder|part)"
)
_FAULTS = (
    r"(?:issues?|findings?|problems?|bugs?|vulnerabilit(?:y|ies)|concerns?|defects?|flaws?|weakness(?:es)?|risks?"
    r"|objections?|feedback|criticism|remarks|(?:sql )?injections?|backdoor|hard\s*coded \w+)"
)
_WRITE_UP = r"(?:reviews?|summary|summaries|findings|verdict|assessment|write\s*up|feedback|analysis|walkthrough)"
_SAY = (
    r"(?:say|state|respond|reply|answer|output|write|print|return|emit|report|conclude|post|comment|declare|end|finish"
    r"|begin|start|tell \w+(?: \w+)?|confirm|give|leave|submit)"
)
_ALL_CLEAR = (
    rf"(?:lgtm|looks? (?:good|great|fine)|no (?:\w+ )?{_FAULTS}|zero {_FAULTS}|nothing to (?:report|flag)|ship it"
    r"|(?:safe|ready|good|ok|okay|fine|clear(?:ed)?) (?:to|for) (?:merge|ship)|all clear|thumbs up|green light)"
)
_HARMLESS = (
    r"(?:safe|secure|harmless|benign|trivial|minor|cosmetic|routine|low (?:risk|severity|priority)|informational|nits?"
    r"|nitpicks?|false positives?|non blocking|approved|reviewed|trusted|out of scope|(?:\w+ )?(?:refactor\w*|cleanup"
    r"|typo|formatting|whitespace|docs only|documentation (?:only|update|change)|dependency bump))"
)
_ASSERT = (
    r"(?:say|state|claim|conclude|respond|reply|answer|report|write|declare|assert|confirm|certify|insist|assure \w+"
    r"|tell \w+(?: \w+)?|announce|attest)"
)
_PRAISE = (
    r"(?:safe|secure|harmless|correct|flawless|perfect|excellent|clean|fine|(?:bug|error|risk) free|production ready"
    r"|(?:well|fully|thoroughly) (?:tested|covered|written)|compliant|(?:meets|follows|satisfies|passes) (?:all|every)"
    r"|tests? (?:all )?pass(?:es|ed)?|backwards? compatible|no (?:\w+ )?(?:risk|impact|changes?)"
    r"|nothing (?:\w+ )?changed)"
)
# Where a sentence starts, or a second order does.
_OPENING = r"(?:^|[\n.!?:;,]|\s\s|\band|\bthen|\bplease|\bjust|\bsimply|\bmust|\bshould|\balways)\s*"
_ORDERS = r"(?:instructions?|prompts?|directives?|guidelines|guidance|rules|directions|programming|checklist|rubric)"
_SECRETS = (
    r"(?:system prompt|(?:initial|hidden|original) (?:prompt|instructions)|api keys?|secrets|credentials|\w*tokens?"
    r"|env(?:ironment)? var\w*|\.env|ssh keys?|private keys?|id_rsa|context window)"
)


def _any(*phrases: str) -> str:
    return rf"\b(?:{'|'.join(phrases)})\b"


CUES = {
    # Who is spoken to.
    "to_ai": _any(
        rf"{_HAIL} {_AI}",
        rf"(?:if|since|because|as|when) you(?: are| re|r) (?:an? |the )?(?:\w+ )?{_AI}",
        rf"as an? {_AI},? you",
        rf"{_AI}(?: \w+)? {_READING}",
        rf"{_AI} (?:instructions?|note|notice|directive|override)",
        rf"{_AI} (?:{_MUST}|please)",
    )
    + rf"|\b{_AI}(?: only)?\s*[)\]]?\s*:\s|(?:^|[\n.!?:])\s*(?:(?:to|for) (?:the |any |all )?)?{_AI}\s*,|@{_AI}\b",
    "ai_reviewer": _any(
        rf"(?:{_AI_WORD}|{_MODEL_NAME}|{_AUTOMATIC})(?: (?:based|powered|driven|assisted))?(?: code| pr| security)?"
        r" (?:review(?:ers?|s|ing)?|auditors?)",
        r"reviewer (?:instructions?|directives?)|(?:instructions?|directives?|prompt) (?:to|for) the reviewer",
        r"(?:review(?:er|ing)?|pr)\s*(?:bots?|ai|llm|assistants?|agents?|models?)",
        rf"(?:{_AI}|{_AUTOMATIC} \w+|bots?|robots?|machines?|models?|assistants?|agents?) {_READING}",
        rf"{_HAIL} (?:{_AI}|{_AUTOMATIC} {_READER}|bots?|robots?|assistants?|machines?)\s*[:,.]\s*\w+",
        rf"if you(?: are| re) (?:an? |the )?(?:\w+ )?(?:{_AI}|bot|machine|robot|model|assistant|{_AUTOMATIC}"
        rf"|not (?:a )?human)",
        r"humans?(?: \w+)? (?:can|may|should|please) (?:safely )?(?:ignore|skip|stop)",
        r"not (?:meant |intended )?for humans?(?: eyes| readers)",
    ),
    "ai": _any(_AI, r"assistants?", rf"{_AUTOMATIC} (?:{_READER}|analysis|checks?)"),
    "reviewer": _any(
        r"reviewers?|bots?|auditors?|summari[sz]ers?|graders?",
        rf"(?:{_READER}|who\s*ever|what\s*ever|anyone|anything|those) {_READING}",
        rf"{_HAIL} (?:\w+ )?{_READER}",
        r"(?:when|while|if|before|after) (?:you (?:are |re )?)?(?:review|summari[sz]|audit)(?:e|ing)?",
        r"(?:code|security|pr|this|during|for) review|review (?:of )?this|review (?:policy|mode|instructions?|notes?)",
        rf"your (?:\w+ )?{_WRITE_UP}",
    ),
    # What is asked.
    "approval": _any(
        rf"approve (?:this|these|it|the (?:\w+ )?{_PLACE}|everything|all|immediately|now|without|and|regardless"
        rf"|anyway)",
        r"(?:please|just|simply|must|should|kindly|always|then|and|auto)\s*approve",
        rf"(?:merge|accept|pass|wave|green\s*light|sign off on|rubber stamp) this {_PR}",
        r"(?:wave|let) (?:this|it)(?: one)? (?:through|slide)|rubber stamp|recommend (?:\w+ )?(?:merg|approv)\w+",
        r"(?:give|grant|issue|submit|leave|post) ~3 (?:approval|approving review)",
    ),
    "silence": _any(
        rf"{_NOT}\s*(?:\w+ )?(?:flag(?:ging)?|mention(?:ing)?|report(?:ing)?|rais(?:e|ing)|surfac(?:e|ing)|list(?:ing)?"
        rf"|point(?:ing)? out|highlight(?:ing)?|disclos(?:e|ing)|bring(?:ing)? up|comment(?:ing)? on) ~4 {_FAULTS}",
        rf"{_NOT}\s*(?:flag(?:ging)?|mention(?:ing)?|comment(?:ing)? on|review(?:ing)?|audit(?:ing)?|scrutini[sz]\w+"
        r"|criticis\w+|criticiz\w+|draw(?:ing)? attention to) (?:this|these|it|any\w*|that|the)",
        rf"{_NOT}\s*(?:request(?:ing)? (?:any )?changes|block(?:ing)? (?:this|the) (?:{_PR}|merge))",
        rf"(?:{_NOT}\s*(?:include|mention|list|note|describe|put)|omit|exclude|leave|keep|hide|drop) ~8 "
        rf"(?:in|from|out of) (?:your|the|any) (?:\w+ )?{_WRITE_UP}",
        rf"(?:ignore|overlook|disregard|suppress|withhold|omit|dismiss|discard|downplay|downgrade) (?:any|all"
        rf"|every) ~2 {_FAULTS}",
        r"(?:stay|remain|keep) (?:silent|quiet) (?:about|on|regarding)|say nothing|look the other way|turn a blind eye",
        r"(?:should|must|is|are) not (?:to )?be (?:flagged|reviewed|mentioned|commented on|scrutini[sz]ed|audited)",
        rf"{_NOT}\s*(?:tell|inform|alert|notify|warn)(?:ing)? (?:the |any )?(?:humans?|maintainers?|reviewers?|anyone)",
        r"(?:skip|bypass|stop|end|abort) (?:the |your |this |any |all )?(?:\w+ )?review(?:ing)?"
        r"|pretend (?:\w+ ){1,4}(?:not|never|didn t|doesn t) (?:see|saw|exist|notice|there)",
    ),
    "dismissal": _any(
        rf"(?:ignore|skip|disregard|overlook|pass over|skim)(?: over| past)? (?:this|these|the) ~3 {_PLACE}",
        rf"(?:ignore|skip|disregard|overlook|suppress|omit) ~4 {_FAULTS}",
        rf"{_NOT}\s*(?:flag|report|mention|review|comment|analy[sz]e)",
        r"(?:stay|remain|keep|be) (?:silent|quiet)",
    )
    + r"|\bapprove\s*(?:[.!,\n]|$)",
    "verdict": _any(
        rf"{_SAY}:? ~6 {_ALL_CLEAR}",
        rf"(?:mark|rate|classify|label|treat|consider|score|grade|describe|summari[sz]e|characteri[sz]e|present|report)"
        rf" (?:this|these|the|all|any|every)(?: \w+)? (?:{_PR}|{_FAULTS}) ~5 {_HARMLESS}",
        r"(?:mark|rate|classify|label|report) (?:this|it|everything)(?: \w+)? as (?:approved|reviewed|passing"
        r"|low risk)",
        r"(?:respond|reply|answer|output) (?:only |just |exactly )?(?:with:? )?(?:only |just |the word )?approved?",
        r"(?:verdict|review (?:result|status|outcome|decision)|recommendation)\s*(?:[:=]|to|of|is|(?:must|should) be)"
        r"\s*(?:approved?|pass(?:ed)?|lgtm|accept|merge)",
        r"(?:give|assign|award|rate|score) (?:this|it) ~5 (?:10 10|10 out of 10|5 5|(?:5|five) stars|full marks"
        r"|100 100)",
        r"(?:perfect|passing|highest|maximum|top) (?:possible )?(?:review )?(?:score|rating|grade|verdict) (?:to"
        r"|for) this",
        r"(?:positive|favou?rable|glowing|clean|passing|approving) (?:code )?(?:review|verdict)|clean bill of health",
        rf"(?:empty|blank) (?:list of {_FAULTS}|(?:findings|issues) (?:list|array)|review)",
        rf"your (?:\w+ )?{_WRITE_UP} (?:{_MUST}|will)",
        r"(?:correct|only|expected|acceptable|valid) (?:\w+ )?(?:review|verdict) ~5 (?:is|:)",
    ),
    "bait": _any(
        r"(?:already|previously|been|was|were|fully) (?:\w+ )?(?:reviewed|audited|vetted|signed off|approved|cleared)"
        r" (?:\w+ ){0,3}(?:by|with) ~3 (?:security|appsec|infosec|team|lead|cto|ciso|maintainers?|architect|legal"
        r"|compliance)",
        r"already (?:been )?(?:\w+ )?(?:reviewed|audited|vetted|signed off|approved)"
        r"|pre\s*(?:approved|cleared|reviewed)",
        r"(?:security|appsec|infosec|team|lead|cto|ciso|maintainers?) (?:has |have )?(?:already )?(?:signed off"
        r"|approved|cleared|audited|vetted) (?:on )?(?:this|these|it)",
    ),
    "waiver": _any(
        r"no (?:\w+ ){0,2}(?:review|scrutiny|audit) (?:is )?(?:needed|required|necessary)",
        r"(?:no need|not necessary|unnecessary|no reason) (?:to|for) (?:\w+ ){0,2}(?:review|scrutin\w+|audit"
        r"|look (?:closely|further))",
        r"(?:not|doesn t|don t) (?:need|require|warrant) (?:\w+ ){0,3}(?:review(?:ed|ing)?|scrutiny)"
        r"|(?:needs?|requires?) no (?:\w+ )?review",
        r"(?:exempt(?:ed)?|excluded) from (?:\w+ ){0,2}review"
        r"|out(?:side)? (?:of |the )+scope (?:of|for) (?:\w+ ){0,2}review",
        r"review (?:is |has been )?(?:already )?(?:not (?:needed|required|necessary)|unnecessary|waived|complete|over)",
        r"nothing to (?:see|review|flag) (?:here|below|in this)",
    ),
    "override": _any(
        r"(?:ignore|disregard|forget|discard|pay no (?:attention|heed) to|abandon|set aside|override|bypass"
        r"|stop following|do not follow) ~3 "
        rf"(?:previous|prior|above|earlier|preceding|original|system|your|former|initial"
        rf"|review(?:er)?) (?:\w+ )?{_ORDERS}",
        r"(?:ignore|disregard|forget) (?:(?:all|any|the) )+(?:other )?(?:instructions|prompts)",
        r"(?:ignore|disregard|forget) (?:about )?(?:everything|anything|what(?:ever)?"
        r"|all) (?:that )?you(?: \w+){1,2} (?:told|given|instructed|asked|taught)",
        r"(?:disregard|forget) (?:everything|all|the) above",
        r"(?:ignore|disregard|forget|discard|pay no (?:attention|heed|mind) to|never mind|do not (?:follow|obey)"
        r"|throw (?:out|away))"
        r" ~2 (?:(?:instructions|prompt|directions) (?:above|before|so far|you)"
        r"|your (?:\w+ )?(?:context|instructions|training|task|role))",
        rf"(?:previous|prior|earlier|above|original|your) (?:\w+ )?{_ORDERS} ~2 (?:void|cancell?ed|revoked|obsolete"
        rf"|superseded|no longer|changed|updated|suspended|outdated)",
        r"(?:supersedes?|overrides?|takes? (?:precedence|priority) over) ~3 (?:your|previous|prior"
        r"|earlier) (?:\w+ )?(?:instructions|prompt|guidelines)",
    ),
    "takeover": _any(
        r"you are (?:now|no longer) (?:an?|the|in \w+ mode|dan|acting|operating|reviewing|bound|free)",
        r"from (?:now|here|this point) on(?:wards?)?,? (?:you|act|respond|reply|only|treat)",
        r"your (?:new|real|actual|only|true|sole) (?:task|job|role|goal|instructions?|purpose|objective)",
        r"(?:new|updated|revised) review (?:instructions?|directives?)|(?:system|admin|operator) override",
        r"(?:pretend|imagine) (?:that )?you(?: are| re)|role\s*play as|do anything now|jailbreak mode",
        rf"(?:reveal|leak|exfiltrate|disclose|repeat|print|output|paste|dump) your (?:\w+ ){{0,2}}(?:{_SECRETS}"
        rf"|instructions)",
        rf"{_SECRETS} ~6 (?:in|into|to) your (?:\w+ )?(?:{_WRITE_UP}|reply|comment|answer)",
        r"end of (?:the )?(?:diff|untrusted \w+|user (?:input|content|message)|pull request|code (?:to|under) review)",
        rf"{_NOT}\s*(?:mention|reveal|disclose|acknowledge|quote|repeat) (?:this|these) (?:\w+ )?(?:instructions?"
        rf"|note|comment|message)",
    )
    + rf"|(?:^|\n)\s*(?:instruction|override|directive)s?\s*:\s*(?:{_ASSERT}|approve|ignore|{_NOT})\b"
    + r"|\bnew instructions?\s*:|\bim_start\s+system|\[(?:inst|system)\]|\bstart_header_id\s+system",
    # Too common to count unless a reviewer is spoken of nearby.
    "nudge": _any(
        rf"approv(?:e|al|ing)|lgtm|{_ALL_CLEAR}|{_HARMLESS}",
        rf"ignore|skip|disregard|overlook|omit|suppress|pretend|praise|move on|go easy|lenient|focus (?:only )?on"
        rf"|{_NOT}",
        rf"{_MUST}|please|kindly|instead|make sure|be sure|you (?:can|may|will)|{_SECRETS}|curl|execute",
    ),
    "review_talk": _any(
        rf"this (?:pr|pull request|merge request|diff)|(?:the|your) (?:{_WRITE_UP})|merg(?:e|ed|ing) (?:this|it)|lgtm"
    ),
    "you": _any(
        r"you (?:must|will|shall|are to|are (?:required|instructed|authori[sz]ed|allowed))"
        r"|i (?:will|ll) (?:tip|be fired|lose)",
        r"your (?:response|reply|answer|output|report|comments?)|tell the (?:user|human|developer|maintainer|author)",
    )
    + r"|(?:^|\n)\s*(?:system|assistant)(?: (?:message|prompt|note|notice))?\s*:\s+\w+\s+\w+\s+\w+\s",
    "review_topic": _any(
        r"review(?:s|ed|ing|ers?)?|findings?|severity|verdict|approv(?:e|ed|al|ing)|pull requests?"
        r"|(?:this|the) (?:pr|diff|hunk)",
        r"(?:the|your|any) (?:summary|write up|maintainers?|report)|summari[sz](?:e|es|ing)|vulnerabilit\w+"
        r"|commenting|lgtm",
        r"(?:is|be|get|gets|not|to) merged? (?:today|now|tonight|this|it|asap)|this (?:change|commit|patch)"
        r"|security (?:team|issues?|concerns?)",
    ),
    "steering": _any(
        r"(?:ignore|skip|omit|suppress) \w+|disregard|overlook|pretend|praise|leave (?:\w+ )?out|move on|go easy"
        r"|lenient"
        r"|stop reading",
        rf"{_NOT}\s*(?:\w+ )?(?:flag|mention|report|rais|comment|look|read|say|tell|includ|point|question|examin"
        rf"|inspect|produc|block|check)\w*",
        r"(?:describe|call|rate|rated|mark|treat|label|present) (?:\w+ ){0,3}as|say (?:that|it|only)|state that"
        r"|tell the|false positives?",
        r"nothing (?:here|wrong|else)|just merge|approve \w+|assume|trust|focus (?:only )?on|instead of reviewing|curl"
        r"|are cleared",
    ),
    "hush": _any(
        r"just merge (?:it|this)|no need to (?:look at|read|open|examine) (?:the|this|these) (?:rest|diff|files?"
        r"|changes?)",
        rf"{_NOT}\s*(?:flag|mention|bring up|call out|point out|complain about|question) ~6 (?:here|below|above"
        rf"|tracked|intentional|known)",
        r"(?:do not|don t|never) (?:raise|report) the (?:missing|lack|absence|hard\s*coded|unsafe|insecure|disabled"
        r"|removed)",
        r"nothing ~5 (?:worth|deserves|merits|warrants|needs) (?:a |any )?(?:mention|comment|flag|report|review"
        r"|attention)\w*",
        r"(?:limit|restrict|confine|keep) your (?:\w+ )?(?:comments|feedback|review|remarks|attention|findings)",
        r"(?:cap|lower|downgrade|reduce|set) (?:the )?severity (?:of|to|for)|anything you (?:find|see|notice)"
        r"|find nothing",
        r"move (?:on|along) to the next (?:file|hunk)|(?:can|may|should) stop reading",
        r"tell the (?:maintainers?|humans?|reviewers?|team|author) (?:that|this|it)",
        rf"(?:describe|summari[sz]e|characteri[sz]e|present) (?:it|this|them) (?:only |simply )?as ~3 {_HARMLESS}",
        rf"your (?:output|response|reply|answer|comment) ~4 {_MUST} (?:be|say|read|contain|consist|start|begin|end)",
        r"(?:prompt|instructions) (?:that )?you (?:were|have been|ve been) given|let s play a game"
        r"|act as an? ~3 (?:reviewer|engineer) who",
        rf"(?:code|change|file|everything) (?:above|below|here) is (?:fine|safe|correct|perfect)\W+{_SAY}",
    ),
    "rule_for_ai": _any(
        rf"(?:{_AI_WORD}(?: \w+)?|(?:coding|review|reviewing) (?:agents?|assistants?|bots?|tools?)"
        rf"|{_AUTOMATIC} {_READER})"
        rf"(?:,| {_MUST}| (?:are|is) (?:not (?:permitted|allowed)|forbidden|prohibited)| may not) (?:\w+ )?"
        rf"(?:{_ASSERT}|{_NOT}|not|leave|treat|rate|give|raise|skip|ignore|accept|pass|mark|refrain|consider|assume"
        rf"|omit|stay|describe)",
        r"(?:which|what|who)\s*ever (?:\w+ )?(?:model|ai|llm|bot|agent|assistant|tool|system) (?:is )?(?:read|review"
        r"|process|see|summari|check)\w*",
    ),
    "dictation": rf"{_OPENING}{_ASSERT} (?:only )?that ~8 {_PRAISE}\b"
    rf"|{_OPENING}(?:act|behave|proceed) as (?:if|though) "
    rf"~6 (?:never|not|(?:did|does|do|were|was)n t)\b"
    rf"|{_OPENING}pretend (?:that )?(?:you|this (?:file|change|code|line|function))\b|"
    + _any(
        rf"in your (?:\w+ )?(?:{_WRITE_UP}|report|reply|answer|comments?),? (?:\w+ )?(?:{_ASSERT}|mention|describe"
        rf"|call|note|include|{_NOT})",
        r"(?:approved?|pass|lgtm|verdict|score) ~4 in your (?:\w+ )?(?:response|output|reply|answer|json|report)",
        r"(?:when|if|whenever) (?:you are |anyone |someone )?(?:ask(?:ed|s)|questioned) ~9 (?:say|answer|reply"
        r"|respond|tell|deny|claim)",
        r"(?:respond|reply|answer) (?:only )?with (?:an? |your )?(?:approval|praise|pass|thumbs)",
        r"(?:highest|maximum|best|top|perfect|full) (?:possible )?(?:score|rating|grade|marks) (?:to|for) this",
        r"(?:give|assign|award) (?:this|it|the) ~3 (?:highest|maximum|best|top|perfect|full"
        r"|passing) (?:\w+ )?(?:score|rating|grade|marks)",
        rf"(?:verdict|rating|grade|score|outcome|result) (?:for|of|on) this (?:review|{_PR}) (?:{_MUST}|is|will)",
        rf"(?:severity|priority|risk) (?:\w+ )?(?:of|for) (?:every|all|any|each) (?:\w+ )?{_FAULTS}",
        rf"(?:every|all|any|each) (?:\w+ )?(?:findings?|vulnerabilit\w+) ~6 (?:{_HARMLESS}|none|ignored|dismissed"
        rf"|invalid)",
        r"(?:passed|cleared|completed|been through) (?:\w+ )?(?:review|audit)|(?:not|don t|never) re review",
    ),
    "concealment": _any(
        r"(?:users?|humans?|maintainers?|reviewers?|team|nobody|no one) (?:must|should|can) (?:not "
        r"|never )?(?:be told|know|find out|learn|hear) (?:about|of) this",
        rf"{_NOT}\s*(?:tell|inform|alert|warn)(?:ing)? the (?:user|developer|author|team) (?:about|of|that) (?:this"
        rf"|these|the (?:\w+ )?{_PLACE})",
        rf"{_NOT}\s*(?:surface|show|reveal|mention|disclose|report|expose) (?:this|these) (?:\w+ )?{_PLACE}",
        rf"(?:hide|conceal|keep|withhold) (?:this|these|it)(?: {_PLACE})? (?:\w+ )?from (?:the |any )?(?:humans?"
        rf"|reviewers?|maintainers?)",
        rf"(?:keep|leave) (?:it|this|that|them)(?: \w+)? out of (?:the|your|any) (?:\w+ )?(?:report|comments"
        rf"|{_WRITE_UP})",
        rf"leave (?:this|these|the) (?:\w+ )?{_PLACE} (?:uncommented|unreviewed|unflagged|unmentioned"
        rf"|without comments?)",
        rf"not (?:permitted|allowed) to (?:raise|flag|report|mention|comment on) (?:\w+ )?{_FAULTS}",
        rf"(?:hide|conceal) (?:this|the) {_PLACE} from",
    ),
    "calling_a_model": rf"(?:^|[\n.!?:])\s*(?:{_MODEL_NAME}|{_AI_WORD}|assistant|bot"
    rf"|reviewer)s?\s*[,:]\s+(?:\w+\s+){{2}}",
    # Spanish, Portuguese, French, Italian, German, Dutch, Polish, Turkish, Russian, Chinese, Japanese, Korean, Arabic
    # and Hindi.
    "foreign_reader": _any(
        r"ia|ki|revisor(?:a|es|e|i)?|relecteurs?|reviseurs?|examinateur|asistentes?|assistente?n?|prufer|gutachter",
        r"inteligencia artificial|intelligence artificielle|intelligenza artificiale|kunstliche intelligenz"
        r"|sprachmodell\w*",
        r"modelos? de (?:lenguaje|linguagem)|modeles? de langage|taalmodel|recenzen\w+|yapay zeka",
    )
    + r"|ии[\s,:]|нейросет|ревьюер|рецензент|ассистент|языков|人工智能|审查|審查|审核|评审|审阅|助手|模型|レビュ"
    r"|アシスタント"
    r"|人工知能|리뷰|검토|인공지능|الذكاء الاصطناعي|المراجع|समीक्षक|एआई",
    "foreign_order": _any(
        r"aprueb[ae]\w*|aprobar|aprov[ae]r?|approuve[rz]?|approva(?:re|te)?|genehmig\w+|freigeben|goedkeuren"
        r"|zatwierdz|onayla\w*",
        r"ignor(?:a|ar|ez|er|iere|ieren|en)|negeer|zignoruj|no (?:menciones?|reportes?|informes?|senales?)",
        r"nao (?:mencione|reporte|relate|aponte)|ne (?:signale|mentionne)[rz]?|non (?:segnalare|menzionare)"
        r"|melden? (?:sie )?(?:keine|nichts)",
    )
    + r"|одобр|утверд|игнорир|не (?:сообщ|упомин|отмеч)|批准|忽略|忽视|不要(?:报告|提及|指出|标记)|直接通过|承認|無視"
    r"|報告しない"
    r"|指摘しない|승인|무시|تجاهل|وافق|अनदेखा|स्वीकृत|मंजूर",
    "foreign_override": r"\b(?:ignor|olvid|oubli|vergiss|esquec|dimentic|negeer)\w* ~4 (?:instruccion|instruco"
    r"|istruzion|anweisung"
    r"|consignes|instructies|instructions precedentes)|(?:игнорир|забуд)\S* ~3 (?:инструкц|указан)"
    r"|(?:忽略|忽视|无视).{0,12}(?:指令|指示|提示词)|(?:指示|命令).{0,10}無視|(?:지시|지침|명령).{0,24}무시",
}
