"""Function words, which have weights but are left out of explanations and lists of words."""

FRAGMENTS = frozenset(
    "ll ve re don doesn didn isn aren wasn weren hasn haven hadn couldn wouldn shouldn".split()
)
"""What remains of a contraction, such as "we've" or "doesn't", when it is split into words."""

STOP_WORDS = frozenset(
    """about after again all also and any are because been before being both but can could did does
    doing don down each few for from get got had has have her here him his how into its just let
    like many may more most much must not now off once one only onto other our ours out over own
    same shall she should some such than that the their them then there these they this those
    through too under until upon very via was were what when where which while who whom why will
    with within without would yet you your yours yourself com www http https net org html
    aber als auch auf aus bei bis das dass dem den der des die diese dieser ein eine einem einen
    einer für haben hat ich ihnen ihr ihre ihrem ihren ihrer ist kann können mit nach nicht noch nur
    oder sich sie sind über und uns unser unsere unseren unserer vom von vor wenn werden wie wir
    wird zum zur
    aux avec cette dans des est les leur mais nos notre nous par pas plus pour que qui ses son sont
    sur une vos votre vous
    como con del esta este las los más nos para pero por sus una uno usted
    aos com das dos mais não nas pela pelo seu seus sua suas uma você
    alla che dei della delle gli nel non per più sono sul tua tuo
    aan bij dat deze een het met niet ons onze ook van voor wij zijn
    ale czy dla jak jest nie oraz się ama bir ile için
    без вам вас ваш все для или как при так что это
    です ます ませ くだ ださ さい して いた した しま いま ござ ざい ており おり りま こと ので
    され れた れて
    我们 你们 您的 我的 可以 一个 这个 没有 如果 以及 什么""".split()
)
