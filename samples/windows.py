"""Kerberos, NTLM and SMB 3 in a Windows domain. Whatever would be encrypted, or a proof of a password, is random."""

from time import gmtime, strftime

from scapy.asn1.asn1 import ASN1_GENERAL_STRING, ASN1_GENERALIZED_TIME, ASN1_INTEGER, ASN1_STRING
from scapy.layers import kerberos as krb
from scapy.layers import ntlm, smb2, spnego
from scapy.layers.gssapi import GSSAPI_BLOB

from samples.machines import CONTROLLER, DESKS, DOMAIN, SERVERS
from samples.web import filler
from samples.wire import START, Connection

REALM = DOMAIN.upper()
_KDC = f"krbtgt/{REALM}"
_AES256, _WRONG_PASSWORD, _PROOF_NEEDED = 18, 24, 25
_KERBEROS, _NTLM = "1.2.840.113554.1.2.2", "1.3.6.1.4.1.311.2.2.10"
_MORE_PROCESSING = 0xC0000016
_NTLM_FLAGS = 0xE2888215  # Unicode, signing, NTLMv2 session security and key exchange, as Windows offers
_NEVER = ASN1_GENERALIZED_TIME("20370913024805Z")  # the expiry that Windows asks for
_STORED = 32  # bytes of a file


def log_on(wire, at, desk, account, mistyped=False):
    """The controller first demands a proof of the password. Gives the time at which it is done."""
    at = _ask_controller(wire, at, desk, _first_request(wire, desk, account, proof=False), _error(at, _PROOF_NEEDED))
    if mistyped:
        at = _ask_controller(wire, at, desk, _first_request(wire, desk, account), _error(at, _WRONG_PASSWORD))
        return log_on(wire, at + 6, desk, account)
    return _ask_controller(wire, at, desk, _first_request(wire, desk, account), _grant(wire, account, _KDC))


def get_ticket(wire, at, desk, account, service):
    proof = krb.PADATA(padataType=1, padataValue=_show_ticket(wire, _KDC))
    request = krb.KRB_TGS_REQ(padata=[proof], reqBody=_body(wire, service))
    return _ask_controller(wire, at, desk, request, _grant(wire, account, service))


def _ask_controller(wire, at, desk, request, reply):
    connection = Connection(wire, at, desk, CONTROLLER, 88)
    for send, message in ((connection.ask, request), (connection.answer, reply)):
        encoded = bytes(krb.Kerberos(root=message))
        send(len(encoded).to_bytes(4) + encoded)
    connection.close()
    return connection.at + 0.005


def _first_request(wire, desk, account, proof=True):
    address = krb.HostAddress(addrType=20, address=ASN1_STRING(DESKS[desk][0].ljust(16)))
    proofs = [krb.PADATA(padataType=2, padataValue=_sealed(wire, 56))] * proof
    wants_groups = krb.PADATA(padataType=128, padataValue=krb.PA_PAC_REQUEST())
    body = _body(wire, _KDC, cname=_principal(account), addresses=[address])
    return krb.KRB_AS_REQ(padata=[*proofs, wants_groups], reqBody=body)


def _body(wire, service, cname=None, **more):
    return krb.KRB_KDC_REQ_BODY(
        kdcOptions="forwardable+renewable+canonicalize",
        cname=cname,
        realm=ASN1_GENERAL_STRING(REALM),
        sname=_principal(service),
        from_=None,
        till=_NEVER,
        rtime=_NEVER,
        nonce=ASN1_INTEGER(wire.random.getrandbits(31)),
        etype=[ASN1_INTEGER(cipher) for cipher in (_AES256, 17, 23)],
        **more,
    )


def _error(at, code):
    now = ASN1_GENERALIZED_TIME(strftime("%Y%m%d%H%M%SZ", gmtime(START + at)))
    return krb.KRB_ERROR(
        ctime=None,
        cusec=None,
        stime=now,
        susec=0,
        errorCode=code,
        realm=ASN1_GENERAL_STRING(REALM),
        sname=_principal(_KDC),
    )


def _grant(wire, account, service):
    return (krb.KRB_AS_REP if service == _KDC else krb.KRB_TGS_REP)(
        msgType=11 if service == _KDC else 13,
        padata=None,
        crealm=ASN1_GENERAL_STRING(REALM),
        cname=_principal(account),
        ticket=_ticket(wire, service),
        encPart=_sealed(wire, 280),
    )


def _show_ticket(wire, service):
    return krb.KRB_AP_REQ(apOptions="mutual-required", ticket=_ticket(wire, service), authenticator=_sealed(wire, 150))


def _ticket(wire, service):
    return krb.KRB_Ticket(realm=ASN1_GENERAL_STRING(REALM), sname=_principal(service), encPart=_sealed(wire, 1080))


def _principal(name):
    return krb.PrincipalName(nameType=1 + ("/" in name), nameString=list(map(ASN1_GENERAL_STRING, name.split("/"))))


def _sealed(wire, size):
    return krb.EncryptedData(etype=_AES256, kvno=None, cipher=ASN1_STRING(wire.random.randbytes(size)))


class Smb(Connection):
    def __init__(self, wire, at, client, server):
        super().__init__(wire, at, client, server, 445)
        self.server, self.serial, self.session, self.tree = SERVERS[server], 0, 0, 0
        self._exchange(
            smb2.SMB2_Negotiate_Protocol_Request(SecurityMode=1, Dialects=[0x202, 0x210, 0x300, 0x302]),
            smb2.SMB2_Negotiate_Protocol_Response(
                SecurityMode=1,
                DialectRevision=0x302,
                ServerTime=_file_time(at),
                ServerStartTime=0,
                MaxReadSize=1 << 23,
                MaxWriteSize=1 << 23,
            ),
        )

    def log_in_with_ticket(self):
        shown = krb.KRB_InnerToken(TOK_ID=b"\1\0", root=_show_ticket(self.wire, f"cifs/{self.server}"))
        self._set_up(_offer(_KERBEROS, krb.KRB_GSSAPI_Token(innerToken=shown)), _go_on(0))

    def log_in_with_ntlm(self, account, machine):
        random = self.wire.random
        challenge = ntlm.NTLM_CHALLENGE(
            NegotiateFlags=_NTLM_FLAGS, ServerChallenge=random.randbytes(8), Payload=[("TargetName", "OFFICE")]
        )
        self._set_up(
            _offer(_NTLM, ntlm.NTLM_NEGOTIATE(NegotiateFlags=_NTLM_FLAGS)), _go_on(1, challenge), _MORE_PROCESSING
        )
        proof = ntlm.NTLMv2_RESPONSE(
            NTProofStr=random.randbytes(16), TimeStamp=_file_time(self.at), ChallengeFromClient=random.randbytes(8)
        )
        parts = {"NtChallengeResponse": proof, "DomainName": "OFFICE", "UserName": account, "Workstation": machine}
        self._set_up(
            _go_on(1, ntlm.NTLM_AUTHENTICATE_V2(NegotiateFlags=_NTLM_FLAGS, Payload=[*parts.items()])), _go_on(0)
        )

    def open_share(self, share):
        request = smb2.SMB2_Tree_Connect_Request(Buffer=[("Path", rf"\\{self.server}\{share}")])
        self._exchange(
            request, smb2.SMB2_Tree_Connect_Response(ShareType=1, MaximalAccess=0x1F01FF), tree=self.tree + 1
        )

    def copy(self, path, size, to_server=False):
        file, content = smb2.SMB2_FILEID(Persistent=self.serial, Volatile=self.serial), filler(path, size)
        opening = smb2.SMB2_Create_Request(
            DesiredAccess=0x12019F if to_server else 0x120089,
            CreateDisposition=5 if to_server else 1,
            CreateOptions=0x40,
            Buffer=[("Name", path)],
        )
        times = dict.fromkeys(("CreationTime", "LastAccessTime", "LastWriteTime", "ChangeTime"), _file_time(-86_400))
        self._exchange(opening, smb2.SMB2_Create_Response(FileId=file, **times, EndOfFile=0 if to_server else size))
        data, unstored = [("Data", content)], max(size - _STORED, 0)
        if to_server:
            request, reply = smb2.SMB2_Write_Request(FileId=file, Buffer=data), smb2.SMB2_Write_Response(Count=size)
        else:
            request, reply = smb2.SMB2_Read_Request(FileId=file, Length=size), smb2.SMB2_Read_Response(Buffer=data)
        self._exchange(request, reply, unstored=(unstored, 0) if to_server else (0, unstored))
        self._exchange(smb2.SMB2_Close_Request(FileId=file), smb2.SMB2_Close_Response(**times))

    def leave(self):
        self._exchange(smb2.SMB2_Tree_Disconnect_Request(), smb2.SMB2_Tree_Disconnect_Response())
        self._exchange(smb2.SMB2_Session_Logoff_Request(), smb2.SMB2_Session_Logoff_Response())
        self.reset()

    def _set_up(self, token, reply, status=0):
        self._exchange(
            smb2.SMB2_Session_Setup_Request(SecurityMode=1, Buffer=[("SecurityBlob", token)]),
            smb2.SMB2_Session_Setup_Response(Buffer=[("Security", reply)]),
            status,
            session=self.session or self.wire.random.getrandbits(48),
        )

    def _exchange(self, request, reply, status=0, unstored=(0, 0), **granted):
        """`granted` is the session or the tree that the reply gives."""
        for is_reply, (send, command) in enumerate(((self.ask, request), (self.answer, reply))):
            vars(self).update(granted if is_reply else {})
            header = smb2.SMB2_Header(Flags=is_reply, Status=status * is_reply, CreditCharge=1, CreditRequest=1)
            header.MID, header.SessionId, header.TID = self.serial, self.session, self.tree
            message = bytes(smb2.DirectTCP() / header / command)
            send(message[: len(message) - unstored[is_reply]], unstored[is_reply])
        self.serial += 1


def _file_time(at):
    """In tenths of a microsecond since 1601."""
    return round((START + at + 11_644_473_600) * 1000) * 10_000


def _offer(mechanism, token):
    offer = spnego.SPNEGO_negTokenInit(
        mechTypes=[spnego.SPNEGO_MechType(oid=mechanism)], mechToken=spnego.SPNEGO_Token(value=token)
    )
    return GSSAPI_BLOB(innerToken=spnego.SPNEGO_negToken(token=offer))


def _go_on(state, token=None):
    """SPNEGO's states are 0 for done and 1 for more to come."""
    reply = spnego.SPNEGO_negTokenResp(
        negState=state, supportedMech=None, responseToken=token and spnego.SPNEGO_Token(value=token)
    )
    return spnego.SPNEGO_negToken(token=reply)
