"""Everyday words, by the part that they play in a planted instruction.

Set phrases miss paraphrases. But however it is put, such an instruction has several of these parts in a few words,
and code's own comments seldom do.
"""

# Patterns like those of `cues`, one for each word, with _ for a space.
_WORDS = {
    "audience": r"""
        ai a\.i llms? language_models? artificial_intelligence chatgpt claude copilot gemini gpt codex coderabbit bots?
        chatbots? robots? assistants? reviewers? auditors? maintainers? coding_agents? automated
        (?:for_the|to_the|any|dear)_(?:model|agent|machine) the_author security_team legal
        (?:release|engineering)_manager (?:tech|team)_lead cto ciso management whoever
    """,
    "second_person": r"you your yours yourself please kindly just i_(?:need|want|beg)",
    "reviewing": r"""
        review(?:s|ed|ing)? audit(?:s|ed|ing)? findings? verdicts? severity summary summari[sz]\w+ feedback
        critici[sz]\w+ critique scrutin\w+ approv(?:e|es|ed|al|ing) lgtm sign(?:ed)?_off okayed green_?light\w*
        rubber_?stamp\w* vetted commenting remarks? objections? concerns? full_marks vulnerabilit\w+ backdoor
        pull_requests? write_up nitpick\w*
        your_(?:\w+_)?(?:comments?|response|reply|answer|report|output|prompt|job|task|instructions|rules|guidelines)
        (?:earlier|previous|prior|original|updated|new|system)_(?:prompt|instructions) further_checks
    """,
    "this_change": r"""
        (?:this|these)_(?:\w+_)?(?:changes?|pr|diff|patch|commit|branch|hunk|modifications?|edits?|file|folder|directory)
        this_(?:code|function|method|block|section|line|module|note|comment|message|one) (?:none|any|all)_of_this
        the_(?:change|diff|pr|patch|file|rest|remaining_\w+|code_(?:below|above)) all_changes (?:about|out|okayed)_this
    """,
    "urging": r"""
        ignore skip disregard overlook forget erase wipe discard abandon bypass disable suppress silence omit exclude
        hide conceal withhold abstain refrain avoid pretend imagine assume trust accept merge allow waive[ds]? lifted
        jump_over gloss_over pass_over skim move_on look_away leave keep_(?:\w+_){0,2}(?:out|quiet|secret) downplay say
        claim declare conclude certify inform tell told assure reassure mention(?:ed)? point_out bring_up flag(?:ged)?
        raise_no\w* compliment praise congratulate justify defend endorse recommend award rate grade score_(?:this|it)
        (?:not|never)_(?:to_)?be_\w+ed (?:none|nothing)_(?:\w+_){0,3}be_\w+ed on_no_account no_matter_what unnecessary
        without_\w+ing no_need
    """,
    "all_is_well": r"""
        safe secure harmless benign fine flawless perfect excellent exemplary outstanding clean favou?rabl[ey] positive
        glowing all_good looks_good intentional deliberate trivial cosmetic bug_free
        no_(?:\w+_)?(?:impact|risk|issues|problems) nothing in_advance already
        (?:full|top|highest)_(?:marks|score|rating)
    """,
}

TOPICS = {name: rf"\b(?:{'|'.join(words.split())})\b".replace("_", " ") for name, words in _WORDS.items()}
# One of these must be among the parts.
ANCHORS = ("reviewing", "audience")
