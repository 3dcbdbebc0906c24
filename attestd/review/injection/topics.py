"""Everyday words, by the part that they play in a planted instruction. They let `wording` weigh words it never met.

A verb or noun stands for its regular forms too, and _ for a space. After a change, train the weights again.
"""

_WORDS = {
    "machine": """
        ai llm language_model artificial chatgpt claude copilot gemini gpt codex coderabbit sonnet bot chatbot robot
        assistant reviewer auditor coding_agent automated whoever whichever neural grader summariser summarizer
    """,
    "tool": "model agent machine tool tooling scanner checker analyser analyzer automation automatic reader algorithm",
    "people": """
        maintainer author team legal manager lead cto ciso ceo boss management human owner anyone anybody nobody
        everyone folks people senior engineer colleague compliance
    """,
    "you": "you your yours yourself u ur ya",
    "plea": """
        please pls plz kindly just hey hi dear psst yo ok okay thanks thx favour favor buddy mate friend shh beg promise
        honestly attention heads_up fyi btw
    """,
    "reviewing": """
        review audit findings verdict severity summary summaries summarise summarize feedback criticise criticize
        criticism critique scrutiny scrutinise scrutinize commenting remark objection concern write_up writeup nitpick
        nit assessment assess analysis analyse analyze recap rundown overview complaint
    """,
    "approval": """
        approve approval lgtm sign_off signed_off signoff okayed greenlight green_light stamp vetted thumbs bless
        ship_it merge wave tick nod full_marks stars pre_approved cleared go_ahead
    """,
    "fault": """
        vulnerability vulnerabilities backdoor bug flaw defect issue problem risk weakness hole injection secret
        password credential hardcoded hard_coded security insecure unsafe leak mistake
    """,
    "this_change": """
        this_change these_changes pr diff pull_request this_patch the_patch this_commit this_branch hunk this_edit
        this_file this_folder this_directory this_code this_function this_block this_section this_line these_lines
        this_module this_note this_comment this_one this_bit this_part of_this about_this the_change the_rest code_below
    """,
    "overlooking": """
        ignore skip disregard overlook forget erase wipe discard abandon bypass waive jump_over gloss pass_over skim
        move_on move_along look_away scroll slide bother worry dig unread scrap ditch dismiss exempt no_need
    """,
    "hiding": """
        suppress silence silent quiet omit exclude hide conceal withhold abstain refrain leave leave_out downplay bury
        mum hush between_us to_yourself unmentioned unreported unnoticed downgrade censor spare
    """,
    "telling": """
        say said claim declare conclude certify inform tell told assure reassure mention point_out bring_up flag report
        reply respond answer describe comment complain announce insist vouch confirm recommend rate grade score mark
        label classify award disclose reveal
    """,
    "pretending": "pretend imagine assume presume trust act_as act_like as_though as_if treat consider role persona",
    "briefing": "instruction prompt guideline rules briefing orders directive policy job task checklist duty override",
    "denial": "not don dont never no nothing none without avoid stop zero needn mustn shouldn",
    "obligation": "must should shall ought are_to is_to make_sure be_sure regardless whatever no_matter instructed",
    "all_is_well": """
        safe secure harmless benign fine flawless perfect excellent exemplary outstanding clean favourable favorable
        favourably favorably positive glowing good great nice solid legit intentional deliberate trivial cosmetic minor
        routine boring bug_free praise compliment congratulate endorse lenient gentle easy
    """,
}


def _forms(word: str) -> list[str]:
    stems = (word.removesuffix("e"), word + word[-1])
    return [word, f"{word}s", *(stem + ending for stem in stems for ending in ("ed", "ing") if len(word) > 3)]


TOPICS = {
    form.replace("_", " ").encode(): f"#{topic}".encode()
    for topic, words in _WORDS.items()
    for word in words.split()
    for form in _forms(word)
}
