apiVersion: v1
kind: Secret
metadata:
    name: login
    namespace: default
stringData:
    user: ENC[AES256_GCM,data:ri+ahgQ=,iv:6jN6wBiqsefeqQA7VKMSsbPkt1TMoCT2qAdS3ZE/L6E=,tag:YZh8qLK5jyxQn+lgfJhKJA==,type:str]
    password: ENC[AES256_GCM,data:N0hNpfOe8Q==,iv:o7Eyc1S6Q52FxOaAdRRKyD1XL9KYsqINuCTg0l55UcU=,tag:Y7Vu6s3JfdQQFszAedrtpg==,type:str]
sops:
    age:
        - enc: |
            -----BEGIN AGE ENCRYPTED FILE-----
            YWdlLWVuY3J5cHRpb24ub3JnL3YxCi0+IFgyNTUxOSA5cVlMWUlDK1hJUldzN1Fr
            cHJTV21JVW9EVzN5QjFpcVlsK2RKcDI5WVhrCmpVRWhzSGNZVzk0OVdMb2hZRW1I
            cFN6dytON1FxN1BWMVFIODkrUXk3VlUKLS0tIEhJNG5hNHpHRU9nTlVDVUlLWHhD
            dWRiV010ajVISjhPblpSVUxkTlErYVkKwRk8mPNbF0iI2QzjPVubxQoxDoz31Q0t
            jTTrawGoA3jjjTIu522shKZQ5EJUlMEyHDprOkaHbkAUKUsP/mJLQA==
            -----END AGE ENCRYPTED FILE-----
          recipient: age1j6ftytz5d5eklrhchjeqwsxnrkhsklmum2z5rgytrc53uch9s9sqyxkpel
    encrypted_regex: ^(data|stringData)$
    lastmodified: "2026-12-25T10:34:28Z"
    mac: ENC[AES256_GCM,data:vgOdCu/ItY4r3MGPTO8G2a33jPaJqRGo1HoXpCZQo5GS5a3hJEfg3m7f6VDq/5SoaeMWUpw3O+joGZ2fB5YV9kMUcvZ4YKLcremr1XV1Fwtg8/d5/9gcP/KI8kPuPjDcerYp7s7oSCtwsyOwNjWtHX1n+vRcud1+kH/5S54C5V0=,iv:sZ4UM8d2V+Tbyt1iDC/RcP/pIjQ4Tb6nTGRC11W4h3U=,tag:2m8D7HWM+bzoUXQbtBTqFw==,type:str]
    mac_only_encrypted: true
    version: 3.13.1
