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
    ORDERS,
    PLACE,
    PR,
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
