"""PowerShell's built-in names: aliases, harmless types, and variables with a meaning."""

import re

_ALIASES = """
Add-Content ac; Clear-Content clc; Clear-Host cls clear; Clear-Item cli; Clear-ItemProperty clp;
Compare-Object compare diff; Convert-Path cvpa; Copy-Item copy cp cpi; Export-Csv epcsv;
ForEach-Object % foreach; Format-Custom fc; Format-Hex fhx; Format-List fl; Format-Table ft;
Format-Wide fw; Get-Alias gal; Get-ChildItem dir gci ls; Get-CimInstance gcim; Get-Command gcm;
Get-ComputerInfo gin; Get-Content cat gc type; Get-History ghy h history; Get-Item gi;
Get-ItemProperty gp; Get-ItemPropertyValue gpv; Get-Job gjb; Get-Location gl pwd; Get-Member gm;
Get-Module gmo; Get-Process gps ps; Get-PSDrive gdr; Get-Service gsv; Get-TimeZone gtz; Get-Unique
gu; Get-Variable gv; Get-WmiObject gwmi; Group-Object group; Import-Csv ipcsv; Import-Module ipmo;
Invoke-CimMethod icim; Invoke-Command icm; Invoke-Expression iex; Invoke-Item ii;
Invoke-RestMethod irm; Invoke-WebRequest iwr curl wget; Measure-Object measure; mkdir md;
Move-Item mi move mv; New-Alias nal; New-Item ni; New-LocalUser nlu; Add-LocalGroupMember algm;
Enable-LocalUser elu; New-Variable nv; Out-Host oh; Pop-Location popd; Push-Location pushd;
Remove-CimInstance rcim; Remove-Item del erase rd ri rm rmdir; Remove-ItemProperty rp;
Remove-WmiObject rwmi; Rename-Item ren rni; Rename-ItemProperty rnp; Resolve-Path rvpa;
Select-Object select; Select-String sls; Set-Alias sal; Set-Content sc; Set-Item si;
Set-ItemProperty sp; Set-Location cd chdir sl; Set-Variable set sv; Sort-Object sort; Start-Job
sajb; Start-Process saps start; Start-Service sasv; Start-Sleep sleep; Stop-Process kill spps;
Stop-Service spsv; Tee-Object tee; Test-NetConnection tnc; Where-Object ? where; Write-Output echo
write
"""
SPELLINGS = {names[0]: names for line in _ALIASES.lower().split(";") if (names := line.split())}
"""Every name of each cmdlet that has an alias."""
ALIASES = {alias: names[0] for names in SPELLINGS.values() for alias in names[1:]}

_TYPES_NAMES = """
array bool boolean byte char datetime datetimeoffset decimal double float guid hashtable int
int16 int32 int64 long object ordered pscustomobject psobject regex single string timespan
uint32 uint64 uri version void xml math convert environment console io.path text.encoding
stringcomparison stringsplitoptions io.fileattributes io.searchoption dayofweek
"""
_TYPES = frozenset(_TYPES_NAMES.split())
_SPECIAL = re.compile(
    r"ps.*|.*preference|ofs|home|pwd|_|args|input|this|true|false|host|error|executioncontext|pid"
    r"|matches|profile|shellid|myinvocation|is(?:linux|macos|windows|coreclr)|maximum.*|log.*event"
)
_HARMLESS_SETTINGS = re.compile(r"(?:erroraction|progress|verbose|warning|information)preference")


def type_name(spelled: str) -> str:
    name = spelled.lower().removeprefix("system.")
    return (
        "regex"
        if name == "text.regularexpressions.regex"
        else name.removeprefix("management.automation.")
    )


def is_harmless_type(name: str) -> bool:
    """Whether casting to it, or reading its static properties, does nothing else."""
    return name.removesuffix("[]") in _TYPES


def is_special(variable: str) -> bool:
    """Whether assigning to it changes what commands do, or does not take."""
    return bool(_SPECIAL.fullmatch(variable)) and not _HARMLESS_SETTINGS.fullmatch(variable)
