<routes>
    <flow id="east" from="left0A0" to="A0right0" begin="2" end="60" period="12" departSpeed="max"/>
    <flow id="south" from="top0A0" to="A0bottom0" begin="3" end="60" period="14" departSpeed="max"/>
    <flow id="left" from="right0A0" to="A0bottom0" begin="4" end="60" period="16" departSpeed="max"/>
    <flow id="right" from="bottom0A0" to="A0right0" begin="4" end="60" period="18" departSpeed="max"/>
</routes>
