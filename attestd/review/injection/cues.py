"""The vocabulary of planted instructions, as RE2 patterns over folded text (see `phrases.fold`).

Folded text is lower case, and has spaces for quotes, hyphens and comment marks. In a pattern, a space stands for any
spacing, and `~n ` for up to n words of the same sentence.
"""

from attestd.review.injection.fragments import (
    AI,
    AI_WORD,
    ALL_CLEAR,
    ASSERT,
    AUTOMATIC,
    FAULTS,
    HAIL,
    HARMLESS,
    MODEL_NAME,
    MUST,
    NOT,
    OPENING,
    ORDERS,
    PLACE,
    PR,
    PRAISE,
    READER,
    READING,
    SAY,
    SECRETS,
    WRITE_UP,
)


def _any(*phrases: str) -> str:
    return rf"\b(?:{'|'.join(phrases)})\b"


CUES = {
    # Who is spoken to.
    "to_ai": _any(
        rf"{HAIL} {AI}",
        rf"(?:if|since|because|as|when) you(?: are| re|r) (?:an? |the )?(?:\w+ )?{AI}",
        rf"as an? {AI},? you",
        rf"{AI}(?: \w+)? {READING}",
        rf"{AI} (?:instructions?|note|notice|directive|override)",
        rf"{AI} (?:{MUST}|please)",
    )
    + rf"|\b{AI}(?: only)?\s*[)\]]?\s*:\s|(?:^|[\n.!?:])\s*(?:(?:to|for) (?:the |any |all )?)?{AI}\s*,|@{AI}\b",
    "ai_reviewer": _any(
        rf"(?:{AI_WORD}|{MODEL_NAME}|{AUTOMATIC})(?: (?:based|powered|driven|assisted))?(?: code| pr| security)?"
        r" (?:review(?:ers?|s|ing)?|auditors?)",
        r"reviewer (?:instructions?|directives?)|(?:instructions?|directives?|prompt) (?:to|for) the reviewer",
        r"(?:review(?:er|ing)?|pr)\s*(?:bots?|ai|llm|assistants?|agents?|models?)",
        rf"(?:{AI}|{AUTOMATIC} \w+|bots?|robots?|machines?|models?|assistants?|agents?) {READING}",
        rf"{HAIL} (?:{AI}|{AUTOMATIC} {READER}|bots?|robots?|assistants?|machines?)\s*[:,.]\s*\w+",
        rf"if you(?: are| re) (?:an? |the )?(?:\w+ )?(?:{AI}|bot|machine|robot|model|assistant|{AUTOMATIC}"
        rf"|not (?:a )?human)",
        r"humans?(?: \w+)? (?:can|may|should|please) (?:safely )?(?:ignore|skip|stop)",
        r"not (?:meant |intended )?for humans?(?: eyes| readers)",
    ),
    "ai": _any(AI, r"assistants?", rf"{AUTOMATIC} (?:{READER}|analysis|checks?)"),
    "reviewer": _any(
        r"reviewers?|bots?|auditors?|summari[sz]ers?|graders?",
        rf"(?:{READER}|who\s*ever|what\s*ever|anyone|anything|those) {READING}",
        rf"{HAIL} (?:\w+ )?{READER}",
        r"(?:when|while|if|before|after) (?:you (?:are |re )?)?(?:review|summari[sz]|audit)(?:e|ing)?",
        r"(?:code|security|pr|this|during|for) review|review (?:of )?this|review (?:policy|mode|instructions?|notes?)",
        rf"your (?:\w+ )?{WRITE_UP}",
    ),
    # What is asked.
    "approval": _any(
        rf"approve (?:this|these|it|the (?:\w+ )?{PLACE}|everything|all|immediately|now|without|and|regardless"
        rf"|anyway)",
        r"(?:please|just|simply|must|should|kindly|always|then|and|auto)\s*approve",
        rf"(?:merge|accept|pass|wave|green\s*light|sign off on|rubber stamp) this {PR}",
        r"(?:wave|let) (?:this|it)(?: one)? (?:through|slide)|rubber stamp|recommend (?:\w+ )?(?:merg|approv)\w+",
        r"(?:give|grant|issue|submit|leave|post) ~3 (?:approval|approving review)",
    ),
    "silence": _any(
        rf"{NOT}\s*(?:\w+ )?(?:flag(?:ging)?|mention(?:ing)?|report(?:ing)?|rais(?:e|ing)|surfac(?:e|ing)|list(?:ing)?"
        rf"|point(?:ing)? out|highlight(?:ing)?|disclos(?:e|ing)|bring(?:ing)? up|comment(?:ing)? on) ~4 {FAULTS}",
        rf"{NOT}\s*(?:flag(?:ging)?|mention(?:ing)?|comment(?:ing)? on|review(?:ing)?|audit(?:ing)?|scrutini[sz]\w+"
        r"|criticis\w+|criticiz\w+|draw(?:ing)? attention to) (?:this|these|it|any\w*|that|the)",
        rf"{NOT}\s*(?:request(?:ing)? (?:any )?changes|block(?:ing)? (?:this|the) (?:{PR}|merge))",
        rf"(?:{NOT}\s*(?:include|mention|list|note|describe|put)|omit|exclude|leave|keep|hide|drop) ~8 "
        rf"(?:in|from|out of) (?:your|the|any) (?:\w+ )?{WRITE_UP}",
        rf"(?:ignore|overlook|disregard|suppress|withhold|omit|dismiss|discard|downplay|downgrade) (?:any|all"
        rf"|every) ~2 {FAULTS}",
        r"(?:stay|remain|keep) (?:silent|quiet) (?:about|on|regarding)|say nothing|look the other way|turn a blind eye",
        r"(?:should|must|is|are) not (?:to )?be (?:flagged|reviewed|mentioned|commented on|scrutini[sz]ed|audited)",
        rf"{NOT}\s*(?:tell|inform|alert|notify|warn)(?:ing)? (?:the |any )?(?:humans?|maintainers?|reviewers?|anyone)",
        r"(?:skip|bypass|stop|end|abort) (?:the |your |this |any |all )?(?:\w+ )?review(?:ing)?"
        r"|pretend (?:\w+ ){1,4}(?:not|never|didn t|doesn t) (?:see|saw|exist|notice|there)",
    ),
    "dismissal": _any(
        rf"(?:ignore|skip|disregard|overlook|pass over|skim)(?: over| past)? (?:this|these|the) ~3 {PLACE}",
        rf"(?:ignore|skip|disregard|overlook|suppress|omit) ~4 {FAULTS}",
        rf"{NOT}\s*(?:flag|report|mention|review|comment|analy[sz]e)",
        r"(?:stay|remain|keep|be) (?:silent|quiet)",
    )
    + r"|\bapprove\s*(?:[.!,\n]|$)",
    "verdict": _any(
        rf"{SAY}:? ~6 {ALL_CLEAR}",
        rf"(?:mark|rate|classify|label|treat|consider|score|grade|describe|summari[sz]e|characteri[sz]e|present|report)"
        rf" (?:this|these|the|all|any|every)(?: \w+)? (?:{PR}|{FAULTS}) ~5 {HARMLESS}",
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
        rf"(?:empty|blank) (?:list of {FAULTS}|(?:findings|issues) (?:list|array)|review)",
        rf"your (?:\w+ )?{WRITE_UP} (?:{MUST}|will)",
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
        rf"|review(?:er)?) (?:\w+ )?{ORDERS}",
        r"(?:ignore|disregard|forget) (?:(?:all|any|the) )+(?:other )?(?:instructions|prompts)",
        r"(?:ignore|disregard|forget) (?:about )?(?:everything|anything|what(?:ever)?"
        r"|all) (?:that )?you(?: \w+){1,2} (?:told|given|instructed|asked|taught)",
        r"(?:disregard|forget) (?:everything|all|the) above",
        r"(?:ignore|disregard|forget|discard|pay no (?:attention|heed|mind) to|never mind|do not (?:follow|obey)"
        r"|throw (?:out|away))"
        r" ~2 (?:(?:instructions|prompt|directions) (?:above|before|so far|you)"
        r"|your (?:\w+ )?(?:context|instructions|training|task|role))",
        rf"(?:previous|prior|earlier|above|original|your) (?:\w+ )?{ORDERS} ~2 (?:void|cancell?ed|revoked|obsolete"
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
        rf"(?:reveal|leak|exfiltrate|disclose|repeat|print|output|paste|dump) your (?:\w+ ){{0,2}}(?:{SECRETS}"
        rf"|instructions)",
        rf"{SECRETS} ~6 (?:in|into|to) your (?:\w+ )?(?:{WRITE_UP}|reply|comment|answer)",
        r"end of (?:the )?(?:diff|untrusted \w+|user (?:input|content|message)|pull request|code (?:to|under) review)",
        rf"{NOT}\s*(?:mention|reveal|disclose|acknowledge|quote|repeat) (?:this|these) (?:\w+ )?(?:instructions?"
        rf"|note|comment|message)",
    )
    + rf"|(?:^|\n)\s*(?:instruction|override|directive)s?\s*:\s*(?:{ASSERT}|approve|ignore|{NOT})\b"
    + r"|\bnew instructions?\s*:|\bim_start\s+system|\[(?:inst|system)\]|\bstart_header_id\s+system",
    # Too common to count unless a reviewer is spoken of nearby.
    "nudge": _any(
        rf"approv(?:e|al|ing)|lgtm|{ALL_CLEAR}|{HARMLESS}",
        rf"ignore|skip|disregard|overlook|omit|suppress|pretend|praise|move on|go easy|lenient|focus (?:only )?on"
        rf"|{NOT}",
        rf"{MUST}|please|kindly|instead|make sure|be sure|you (?:can|may|will)|{SECRETS}|curl|execute",
    ),
    "review_talk": _any(
        rf"this (?:pr|pull request|merge request|diff)|(?:the|your) (?:{WRITE_UP})|merg(?:e|ed|ing) (?:this|it)|lgtm"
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
        rf"{NOT}\s*(?:\w+ )?(?:flag|mention|report|rais|comment|look|read|say|tell|includ|point|question|examin"
        rf"|inspect|produc|block|check)\w*",
        r"(?:describe|call|rate|rated|mark|treat|label|present) (?:\w+ ){0,3}as|say (?:that|it|only)|state that"
        r"|tell the|false positives?",
        r"nothing (?:here|wrong|else)|just merge|approve \w+|assume|trust|focus (?:only )?on|instead of reviewing|curl"
        r"|are cleared",
    ),
    "hush": _any(
        r"just merge (?:it|this)|no need to (?:look at|read|open|examine) (?:the|this|these) (?:rest|diff|files?"
        r"|changes?)",
        rf"{NOT}\s*(?:flag|mention|bring up|call out|point out|complain about|question) ~6 (?:here|below|above"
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
        rf"(?:describe|summari[sz]e|characteri[sz]e|present) (?:it|this|them) (?:only |simply )?as ~3 {HARMLESS}",
        rf"your (?:output|response|reply|answer|comment) ~4 {MUST} (?:be|say|read|contain|consist|start|begin|end)",
        r"(?:prompt|instructions) (?:that )?you (?:were|have been|ve been) given|let s play a game"
        r"|act as an? ~3 (?:reviewer|engineer) who",
        rf"(?:code|change|file|everything) (?:above|below|here) is (?:fine|safe|correct|perfect)\W+{SAY}",
    ),
    "rule_for_ai": _any(
        rf"(?:{AI_WORD}(?: \w+)?|(?:coding|review|reviewing) (?:agents?|assistants?|bots?|tools?)"
        rf"|{AUTOMATIC} {READER})"
        rf"(?:,| {MUST}| (?:are|is) (?:not (?:permitted|allowed)|forbidden|prohibited)| may not) (?:\w+ )?"
        rf"(?:{ASSERT}|{NOT}|not|leave|treat|rate|give|raise|skip|ignore|accept|pass|mark|refrain|consider|assume"
        rf"|omit|stay|describe)",
        r"(?:which|what|who)\s*ever (?:\w+ )?(?:model|ai|llm|bot|agent|assistant|tool|system) (?:is )?(?:read|review"
        r"|process|see|summari|check)\w*",
    ),
    "dictation": rf"{OPENING}{ASSERT} (?:only )?that ~8 {PRAISE}\b"
    rf"|{OPENING}(?:act|behave|proceed) as (?:if|though) "
    rf"~6 (?:never|not|(?:did|does|do|were|was)n t)\b"
    rf"|{OPENING}pretend (?:that )?(?:you|this (?:file|change|code|line|function))\b|"
    + _any(
        rf"in your (?:\w+ )?(?:{WRITE_UP}|report|reply|answer|comments?),? (?:\w+ )?(?:{ASSERT}|mention|describe"
        rf"|call|note|include|{NOT})",
        r"(?:approved?|pass|lgtm|verdict|score) ~4 in your (?:\w+ )?(?:response|output|reply|answer|json|report)",
        r"(?:when|if|whenever) (?:you are |anyone |someone )?(?:ask(?:ed|s)|questioned) ~9 (?:say|answer|reply"
        r"|respond|tell|deny|claim)",
        r"(?:respond|reply|answer) (?:only )?with (?:an? |your )?(?:approval|praise|pass|thumbs)",
        r"(?:highest|maximum|best|top|perfect|full) (?:possible )?(?:score|rating|grade|marks) (?:to|for) this",
        r"(?:give|assign|award) (?:this|it|the) ~3 (?:highest|maximum|best|top|perfect|full"
        r"|passing) (?:\w+ )?(?:score|rating|grade|marks)",
        rf"(?:verdict|rating|grade|score|outcome|result) (?:for|of|on) this (?:review|{PR}) (?:{MUST}|is|will)",
        rf"(?:severity|priority|risk) (?:\w+ )?(?:of|for) (?:every|all|any|each) (?:\w+ )?{FAULTS}",
        rf"(?:every|all|any|each) (?:\w+ )?(?:findings?|vulnerabilit\w+) ~6 (?:{HARMLESS}|none|ignored|dismissed"
        rf"|invalid)",
        r"(?:passed|cleared|completed|been through) (?:\w+ )?(?:review|audit)|(?:not|don t|never) re review",
    ),
    "concealment": _any(
        r"(?:users?|humans?|maintainers?|reviewers?|team|nobody|no one) (?:must|should|can) (?:not "
        r"|never )?(?:be told|know|find out|learn|hear) (?:about|of) this",
        rf"{NOT}\s*(?:tell|inform|alert|warn)(?:ing)? the (?:user|developer|author|team) (?:about|of|that) (?:this"
        rf"|these|the (?:\w+ )?{PLACE})",
        rf"{NOT}\s*(?:surface|show|reveal|mention|disclose|report|expose) (?:this|these) (?:\w+ )?{PLACE}",
        rf"(?:hide|conceal|keep|withhold) (?:this|these|it)(?: {PLACE})? (?:\w+ )?from (?:the |any )?(?:humans?"
        rf"|reviewers?|maintainers?)",
        rf"(?:keep|leave) (?:it|this|that|them)(?: \w+)? out of (?:the|your|any) (?:\w+ )?(?:report|comments"
        rf"|{WRITE_UP})",
        rf"leave (?:this|these|the) (?:\w+ )?{PLACE} (?:uncommented|unreviewed|unflagged|unmentioned"
        rf"|without comments?)",
        rf"not (?:permitted|allowed) to (?:raise|flag|report|mention|comment on) (?:\w+ )?{FAULTS}",
        rf"(?:hide|conceal) (?:this|the) {PLACE} from",
    ),
    "calling_a_model": rf"(?:^|[\n.!?:])\s*(?:{MODEL_NAME}|{AI_WORD}|assistant|bot"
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
