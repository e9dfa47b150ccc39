apiVersion: v1
kind: Secret
metadata:
    name: login
    namespace: default
stringData:
    user: ENC[AES256_GCM,data:t/y1UFg=,iv:fPKFTMKYp1ZivLRZHDOoe/kDmEUZzro0CNzie1Jpr8g=,tag:iyhUoyozR/GZ58Y7rFYS1Q==,type:str]
    password: ENC[AES256_GCM,data:FKfDzsFLzw==,iv:yRis6laFKzgvOeswz7KQgTzcsqtuwT6iKESpby0iTnA=,tag:41+s2PSTqzCeePydGwO9WA==,type:str]
sops:
    age:
        - enc: |
            -----BEGIN AGE ENCRYPTED FILE-----
            YWdlLWVuY3J5cHRpb24ub3JnL3YxCi0+IFgyNTUxOSBEYlpTcWVCc1BMOTZURDBa
            eEV1TERFM3N4R0p2dWpYZ0hzRnY5N053QUhVCndzajBTUVV4bi9uV1BRZktxcUV1
            SE85cjRpVDdJZnFUZjRoUE8rV01wQ28KLS0tIE5BNWt2cEVKeUNDSlJlM2JGeU1I
            Z092QUdTV2tmZEpDUW1HTmMyR0RoSnMKl/FYxBvbxMdjyF9rP52jItY3euSTbiOx
            G9pVSkaLjgsRK1rls773GVjQUYrNgl3eupNcDQ6R0e67OJda/uDPkA==
            -----END AGE ENCRYPTED FILE-----
          recipient: age1j6ftytz5d5eklrhchjeqwsxnrkhsklmum2z5rgytrc53uch9s9sqyxkpel
    encrypted_regex: ^(data|stringData)$
    lastmodified: "2026-12-25T10:34:28Z"
    mac: ENC[AES256_GCM,data:5XsC8t1YtJ674yABCY1QmssHkqA9jWQNlD2EdydbmpvYP5oQcOLBh6XGetrGqHMrhdNbNZa2vcKIuAymsLIFQ51HeNgpZ4h8TSFEj+iSln1Rv/XU8XFKJ2iImfDVb8xaJDdTk4L9VV0oLYCNyim7kXjBtqajdxQ3imFpdAPhmzY=,iv:fDeBJfid1Pe63qATSBh1yyTBQ68VBQRcH4T24KBnb3I=,tag:KxzPG8PPLi/eXKLbkbdqXA==,type:str]
    version: 3.13.1
